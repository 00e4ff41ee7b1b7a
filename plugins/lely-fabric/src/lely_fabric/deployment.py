"""Carries out changes, many at once. The state is saved before and after each of them."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from dataclasses import replace as altered
from graphlib import TopologicalSorter
from itertools import accumulate, groupby

from msgspec.structs import replace

from lely.errors import LelyError, raise_all
from lely.toolkit.masking import mask
from lely.toolkit.threads import each
from lely_fabric import parts
from lely_fabric.model import Begun, Deployed, LiveItem, Record, Reference, SourceItem, Verdict
from lely_fabric.service import WORKERS, FabricError
from lely_fabric.workspace import Workspace


@dataclass
class Deployment:
    workspace: Workspace
    source: Mapping[str, SourceItem]
    #: The workspace's items by their source keys. It grows as items are created.
    ids: dict[str, str]
    state: Deployed
    #: None when nothing is recorded, as in a restore.
    store: Callable[[Deployed], None] | None
    log: Callable[[str], None]

    def save(self) -> None:
        if self.store:
            self.store(self.state)

    def record(self, verdict: Verdict, record: Record) -> None:
        self.state.items.pop(verdict.recorded_as or "", None)
        self.state.items[self.source[verdict.key].identity] = record

    def forget_the_rest(self, verdicts: Sequence[Verdict]) -> None:
        """Drop the records of items that are neither in the source nor ours to delete."""
        kept = {item.identity for item in self.source.values()}
        kept |= {verdict.recorded_as for verdict in verdicts if verdict.recorded_as}
        self.state.items = {
            identity: record for identity, record in self.state.items.items() if identity in kept
        }

    def deploy(self, verdicts: Sequence[Verdict]) -> None:
        self._make_folders(self.source[verdict.key].folder for verdict in verdicts)
        # Names are freed first, then IDs are made, and only then is anything sent that needs them.
        aside = [replace(verdict, after=()) for verdict in verdicts if verdict.steps_aside]
        self._in_order(aside, self._step_aside)
        empty = [replace(verdict, after=()) for verdict in verdicts if verdict.hollow]
        self._in_order(empty, self._create_empty)
        self._in_order(verdicts, self._send)

    def delete(self, verdicts: Sequence[Verdict]) -> None:
        def delete_one(verdict: Verdict) -> None:
            self.workspace.delete("items", str(verdict.id))
            self.log(f"{verdict.key}: deleted")

        for _, of_one_type in groupby(
            verdicts, lambda verdict: self.workspace.items[str(verdict.id)].type
        ):
            each(delete_one, group := list(of_one_type), WORKERS)
            for verdict in group:
                del self.state.items[str(verdict.recorded_as)]
            self.save()

    def delete_folders(self, paths: Sequence[str]) -> None:
        for path in paths:
            self.workspace.delete("folders", self.workspace.folders[path])
        self.state.folders -= set(paths)
        self.save()

    def _make_folders(self, folders: Iterable[str]) -> None:
        paths = {
            path
            for folder in filter(None, folders)
            for path in accumulate(folder.split("/"), "{}/{}".format)
            if path not in self.workspace.folders
        }
        self.state.folders |= paths
        self.save()
        for _, level in groupby(sorted(paths, key=_depth), _depth):
            each(self.workspace.create_folder, level, WORKERS)

    def _in_order(self, verdicts: Sequence[Verdict], work: Callable[[Verdict], Record]) -> None:
        """After a failure nothing more is begun, and what has begun is seen to its end."""
        todo = {verdict.key: verdict for verdict in verdicts}
        graph = TopologicalSorter(
            {verdict.key: [key for key in verdict.after if key in todo] for verdict in verdicts}
        )
        graph.prepare()
        ready = deque(graph.get_ready())
        running: dict[Future[Record], Verdict] = {}
        errors: list[LelyError] = []
        with ThreadPoolExecutor(WORKERS) as pool:
            while True:
                room = 0 if errors else min(len(ready), WORKERS - len(running))
                starting = [todo[ready.popleft()] for _ in range(room)]
                for verdict in starting:
                    self._begin(verdict)
                self.save()  # one write for all that has ended and all that begins
                running |= {pool.submit(work, verdict): verdict for verdict in starting}
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    verdict = running.pop(future)
                    try:
                        self.record(verdict, future.result())
                        graph.done(verdict.key)
                    except LelyError as error:
                        self._failed(verdict, error)
                        errors.append(LelyError(f"{verdict.key}: {error}", code=error.code))
                ready += graph.get_ready()
        raise_all(errors)

    def _begin(self, verdict: Verdict) -> None:
        """Note the intent, so that the next run knows this work for ours if this one dies."""
        assert verdict.goal and verdict.change
        item, records = self.source[verdict.key], self.state.items
        values = {
            token: self.ids.get(reference.key, token)
            for token, reference in item.references.items()
        }
        goal = replace(verdict.goal, values=values)
        before = records.get(item.identity) or records.get(verdict.recorded_as or "")
        if verdict.key not in self.ids:
            before = replace(goal, source="")
        elif before is None:  # someone else's, until it is overwritten
            before = replace(goal, source="", seen="", owned=False)
        detail = tuple(map(mask, verdict.change.detail))
        change = altered(verdict.change, detail=detail, diffs=(), warnings=())
        self.record(verdict, replace(before, begun=Begun(change, goal, verdict.hollow)))

    def _failed(self, verdict: Verdict, error: LelyError) -> None:
        identity = self.source[verdict.key].identity
        record = self.state.items.get(identity)
        if record and verdict.key in self.ids:
            self.state.items[identity] = replace(record, id=record.id or self.ids[verdict.key])
        elif record and isinstance(error, FabricError):  # it certainly was not created
            del self.state.items[identity]

    def _step_aside(self, verdict: Verdict) -> Record:
        item = self.source[verdict.key]
        self.workspace.rename(self.ids[item.key], item.temporary_name)
        return self.state.items[item.identity]

    def _create_empty(self, verdict: Verdict) -> Record:
        item = self.source[verdict.key]
        self.ids[item.key] = self.workspace.create(item, {})
        begun = self.state.items[item.identity]
        return replace(begun, id=self.ids[item.key], seen=self._read_back(item, {}))

    def _send(self, verdict: Verdict) -> Record:
        assert verdict.goal
        item, workspace = self.source[verdict.key], self.workspace
        values = {token: self._value_of(reference) for token, reference in item.references.items()}
        definition = parts.filled(item.parts, values)
        if verdict.id and item.type == "Environment":
            workspace.wait_for_publish(verdict.id)
        is_confirmed = True
        if item.key not in self.ids:
            is_confirmed = self._create(item, definition)
        elif verdict.hollow or "definition" in verdict.aspects:
            is_confirmed = workspace.define(self.ids[item.key], item.type, definition)
        item_id = self.ids[item.key]
        if "name" in verdict.aspects or "description" in verdict.aspects:
            workspace.relabel(item_id, item)
        if "folder" in verdict.aspects:
            workspace.move(item_id, item.folder)
        is_sent = verdict.id is None or "definition" in verdict.aspects
        seen = verdict.goal.seen
        if is_sent:
            # Unconfirmed, the old definition may be read back, and would pass for the new one.
            seen = self._read_back(item, values) if is_confirmed else ""
        if is_sent or "setup" in verdict.aspects or verdict.resumed:
            workspace.set_up(item_id, item)
        self.log(f"{item.key}: {'updated' if verdict.id else 'created'}")
        return replace(verdict.goal, id=item_id, seen=seen, values=values)

    def _value_of(self, reference: Reference) -> str:
        item_type, item_id = self.source[reference.key].type, self.ids[reference.key]
        return self.workspace.attribute(item_type, item_id, reference.attribute)

    def _create(self, item: SourceItem, definition: parts.Parts) -> bool:
        """Returns whether Fabric confirmed the definition."""
        eventhouse = f"{item.name}.Eventhouse"
        # Fabric makes a database under the name of each new eventhouse.
        is_default = item.type == "KQLDatabase" and eventhouse in self.source
        if is_default and (item_id := self.workspace.find(item.type, item.name)):
            self.ids[item.key] = item_id
            self.workspace.relabel(item_id, item)
            return self.workspace.define(item_id, item.type, definition)
        self.ids[item.key] = self.workspace.create(item, definition)
        return True

    def _read_back(self, item: SourceItem, values: Mapping[str, str]) -> str:
        """What Fabric made of the definition, so that no rewrite of its own is taken for drift."""
        if not (item.parts and self.store):
            return ""
        live = LiveItem(item.type, item.name, id=self.ids[item.key])
        deployed = self.workspace.with_definition(live, item.parts).parts
        return "" if deployed is None else parts.fingerprint(parts.normal(deployed), values)


def _depth(path: str) -> int:
    return path.count("/")
