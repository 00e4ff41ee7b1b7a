import base64
import json
import os
import pty
import re

import pytest
from lely_kit.projects import configure, files, live, module, one_step, run

SECRETS = ["hunter2-Zx9", "qu\"o\\te <&> 'é%41 Zx9", "first-Zx9-line\nsecond-Zx9-line"]

LEAKY = """
import atexit, base64, json, logging, os, subprocess, sys, time, urllib.parse

class S:
    @dataclass
    class Options:
        token: Secret

    outputs = (Output("url"),)

    def plan(self, ctx):
        text = ctx.options.token.reveal()
        print(text, repr(text), json.dumps(text), urllib.parse.quote(text))
        print(base64.b64encode(f"user:{text}".encode()).decode())
        as_go = {ord(char): f"\\\\u00{ord(char):x}" for char in "<&>"}
        print(json.dumps(text, ensure_ascii=False).translate(as_go))
        logging.warning(text)
        ctx.log.info(text)
        subprocess.run(["echo", text])
        atexit.register(print, text)
        os.write(2, text[:-2].encode())
        time.sleep(0.05)
        os.write(2, text[-2:].encode())
        change = Change(text, "create", text, detail=[text])
        outputs = {"url": f"x://{text}"}
        return StepPlan([change], outputs, notes=text, payload={text: [text]}, view=text)

    def overview(self, ctx):
        text = ctx.options.token.reveal()
        return Overview([Item(text, text, text, True, text, text)], text)

    def apply(self, ctx, plan):
        (ctx.root.parent / "got").write_text(plan.changes[0].summary)
        if "FAIL" in ctx.env:
            raise RuntimeError(ctx.options.token.reveal())
"""


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.crashes
def test_a_secret_is_in_nothing_printed_or_written(project, secret):
    one_step(project, LEAKY, {"token": "${env.TOK}"})
    project.env["TOK"] = secret
    ran = [
        project.lely("plan", "-t", "dev", "-o", "plan.json"),
        project.lely("plan", "-t", "dev", "-f", "md"),
        project.lely("status", "-t", "dev", "-f", "json"),
        project.lely("drift", "-t", "dev", "-f", "json", code=3),
        project.lely("apply", "plan.json", "--yes", "-o", "done.json"),
        project.lely(
            "apply", "plan.json", "--yes", "-o", "failed.json", "--debug", env={"FAIL": "1"}, code=1
        ),
        project.lely("ui", "plan.json"),
    ]
    written = [path.read_text() for path in project.root.rglob("*") if path.is_file()]
    everything = "".join([*written, *(one.out + one.err for one in ran)])
    assert "Zx9" not in everything
    assert base64.b64encode(f"user:{secret}".encode()).decode() not in everything
    assert json.loads(project.read("plan.json"))["steps"][0]["plan"]["outputs"] == {
        "url": {"$secret": True}
    }
    assert (project.root.parent / "got").read_text() == secret


def test_a_secret_is_masked_under_the_spinner_too(project):
    one_step(project, LEAKY, {"token": "${env.TOK}"})
    screen, terminal = pty.openpty()
    env = {"TOK": SECRETS[0], "TERM": "xterm"}
    project.lely("apply", "-t", "dev", "--yes", stdout=terminal, stderr=terminal, env=env)
    os.write(terminal, b"the end")
    drawn = b""
    while not drawn.endswith(b"the end"):
        drawn += os.read(screen, 1 << 16)
    assert b"WARNING:root:***" in drawn
    assert b"Zx9" not in drawn


@pytest.mark.parametrize("secret", ["a", "7", "*", "create", '"'])
def test_a_short_secret_leaves_documents_whole(project, secret):
    job = run("job", "true", env={"T": "${env.TOK}"})
    configure(project, job, files("a", {"e": "7", "f1": "a"}))
    project.env["TOK"] = secret
    plan = project.lely("plan", "-t", "dev", "-f", "json")
    assert plan.json["steps"][1]["plan"]["changes"][0]["action"] == "create"
    project.write("plan.json", plan.out)
    assert project.lely("apply", "plan.json", "--yes", "-f", "json").json["outcome"] == "done"
    assert live(project) == {"a/e": "7", "a/f1": "a"}


def test_a_program_gets_a_secret_and_its_output_is_masked(project):
    script = 'printf %s "$T" > ../got; echo "$T"; printf "hun\\033[1mter2-Zx9\\n" >&2; exit 3'
    project.write("job.sh", script)
    configure(project, run("job", "sh", "job.sh", env={"T": "${env.TOK}"}))
    ran = project.lely("apply", "-t", "dev", "--yes", "-f", "json", env={"TOK": SECRETS[0]}, code=1)
    assert "job │ ***" in ran.err
    assert "exit code 3" in ran.json["message"]
    assert "Zx9" not in ran.out + ran.err
    assert (project.root.parent / "got").read_text() == SECRETS[0]


@pytest.mark.parametrize("argument", ["ctx.options.token", "f'--token={ctx.options.token}'"])
def test_a_secret_in_a_program_s_arguments_is_an_error(project, argument):
    body = f"""
    class S(Program):
        @dataclass
        class Options:
            token: Secret
        def command(self, ctx):
            return ["echo", {argument}]
    """
    one_step(project, body, {"token": "sesame"})
    assert "cannot be in a program's arguments" in project.lely("plan", "-t", "dev", code=1).err


def test_a_secret_output_goes_only_into_a_secret_option(project):
    body = """
    class S(Step):
        outputs = (Output("key"),)
        def plan(self, ctx): return StepPlan(outputs={"key": Secret("made-" + "Zx9")})
        def apply(self, ctx, plan): ...
    """
    module(project, "s.py", body)
    maker = {"name": "s", "uses": "./s.py:S"}
    configure(project, maker, run("job", "printenv", "T", env={"T": "Bearer ${steps.s.key}"}))
    assert "job │ ***" in project.lely("apply", "-t", "dev", "--yes").err
    configure(project, maker, run("job", "echo", "${steps.s.key}"))
    assert "expected text, found a secret" in project.lely("plan", "-t", "dev", code=1).err


def test_a_plan_does_not_depend_on_a_secret_s_text_but_on_where_it_comes_from(project):
    configure(project, run("job", "true", env={"T": "${env.ONE}"}))
    project.lely("plan", "-t", "dev", "-o", "plan.json", env={"ONE": "old-secret"})
    project.lely("apply", "plan.json", "--yes", env={"ONE": "new-secret"})
    project.edit("lely.yml", "ONE", "TWO")
    project.lely(
        "apply",
        "plan.json",
        "--yes",
        env={"TWO": "old-secret"},
        code=2,
        error="config of job has changed",
    )


def test_a_secret_cannot_be_made_plain_by_env(project):
    plain = {"uses": "env", "with": {"names": ["TOK"]}}
    configure(project, plain, run("job", "true", env={"T": "${env.TOK}"}))
    assert "holds a secret" in project.lely("plan", "-t", "dev", env={"TOK": "sesame"}, code=1).err


@pytest.mark.parametrize("look", ["rich", "md", "json"])
def test_relayed_text_cannot_forge_a_workflow_command(project, look):
    forged = "::error::a\n  ::add-mask::b\r::stop-commands::c ##[error]d ##vso[e]\x1b]0;f\x07"
    project.write("job.py", f"print({forged!r}); exit(1)")
    body = f"""
    class S(Program):
        command = ["python", "job.py"]
        def plan(self, ctx):
            print({forged!r})
            return StepPlan([Change("k", "run", {forged!r}, detail={forged!r})], notes={forged!r})
    """
    one_step(project, body)
    ran = project.lely("apply", "-t", "dev", "--yes", "-f", look, code=1)
    output = ran.out + ran.err
    assert not [line for line in output.splitlines() if line.lstrip().startswith("::")]
    assert not [part for part in ("##[", "##vso[", "\x1b") if part in output]
    if look == "json":
        assert ran.json["steps"][0]["changes"][0]["summary"] == forged


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("['touch', 'ran', f'x{token}'], ctx.root", "cannot be in a program's arguments"),
        ("['touch', 'ran'], ctx.root, env={'AUTH': f'Bearer {token}'}", "AUTH holds ***"),
    ],
)
def test_a_program_never_gets_the_mask_in_place_of_a_secret(project, call, words):
    body = f"""
    from lely import process
    class S(Program):
        def plan(self, ctx):
            token = Secret("sesame")
            process.run({call})
    """
    one_step(project, body)
    assert words in project.lely("plan", "-t", "dev", code=1).err
    assert not project.has("ran")


def test_asterisks_are_plain_text_in_a_step_that_formatted_no_secret(project):
    body = """
    class S(Program):
        command = ["true"]
        def apply(self, ctx, plan):
            print(Secret("sesame"))
    """
    module(project, "s.py", body)
    configure(project, {"name": "s", "uses": "./s.py:S"}, run("b", "touch", "***"))
    project.lely("apply", "-t", "dev", "--yes")
    assert project.has("***")


@pytest.mark.parametrize(
    ("secrets", "text", "shown"),
    [
        (["left-middle", "middle-right"], "a left-middle-right b", "a *** b"),
        (["one", "two"], "onetwo ***", "****** ***"),
        (["user\np@ss word", "p@ss word"], "p%40ss%20word", "***"),
        (["p@ss word\n"], "p%40ss+word", "***"),
    ],
)
def test_no_part_of_a_secret_is_left_beside_another(project, secrets, text, shown):
    body = f"""
    class S(Program):
        def plan(self, ctx):
            list(map(Secret, {secrets!r}))
            return StepPlan(notes={text!r})
    """
    one_step(project, body)
    (step,) = project.lely("plan", "-t", "dev", "-f", "json").json["steps"]
    assert step["plan"]["notes"] == [shown]


def test_a_plan_file_applies_when_a_later_step_s_secret_is_masked_in_an_earlier_one(project):
    body = """
    class S(Program):
        command = ["true"]
        def plan(self, ctx):
            Secret("from-the-vault")
            return StepPlan()
    """
    module(project, "s.py", body)
    configure(project, run("a", "echo", "from-the-vault"), {"name": "s", "uses": "./s.py:S"})
    project.lely("plan", "-t", "dev", "-o", "plan.json")
    ran = project.lely("apply", "plan.json", "--yes")
    assert "a │ ***" in ran.err
    assert "from-the-vault" not in ran.out + ran.err


SPELLINGS = r"""
(set -x; : "$S")
printf '%q\n' "$S"
LC_ALL=C printf '%q\n' "$S"
echo "${S@Q}"
for width in 76 64 0; do
  printf %s "$S" | base64 -w $width; echo
  echo "$S" | base64 -w $width; echo
done
if command -v jq > /dev/null; then
  jq -rn 'env.S | @uri, @sh, @html, @json, (@json | @json), @base64, ([.] | @csv)'
fi
"""


@pytest.mark.parametrize(
    "secret",
    ["it's-a-Zx9 $Zx9!(<é>)*\"&\\Zx9", "Zx9hunt", "Zx9" + "0123456789abcdefghij" * 5 + "é\tZx9"],
    ids=len,
)
def test_a_secret_is_masked_as_other_programs_spell_it(project, secret):
    project.write("spell.sh", SPELLINGS)
    configure(project, run("job", "bash", "spell.sh", env={"S": "${env.S}"}))
    printed = project.lely("apply", "-t", "dev", "--yes", env={"S": secret}).err
    lines = re.findall(r"job │ (.+)", printed)
    assert len(lines) >= 10
    assert [line for line in lines if re.search(r"\w\w", line)] == []


def test_a_wrapped_line_that_holds_a_part_of_a_secret_is_masked(project):
    secret = "Zx9" + "0123456789abcdefghij" * 5
    script = 'printf "a-rather-long-user-name:%s" "$S" | base64'
    configure(project, run("job", "sh", "-c", script, env={"S": "${env.S}"}))
    printed = project.lely("apply", "-t", "dev", "--yes", env={"S": secret}).err
    assert re.findall(r"job │ (.+)", printed) == ["***"] * 3


def test_a_common_word_as_a_secret_blocks_a_plan_whose_names_it_would_hide(project):
    job = run("job", "true", env={"STAGE": "${env.STAGE}"})
    configure(project, files("a", {"products": "x"}), job)
    words = "${env.STAGE} is a secret, and its text is so common"
    project.lely("plan", "-t", "dev", env={"STAGE": "prod"}, code=2, error=words)
    project.lely("apply", "-t", "dev", "--yes", env={"STAGE": "prod"}, code=2, error=words)
    assert live(project) == {}
    project.lely("apply", "-t", "dev", "--yes", env={"STAGE": "staging"})


def test_an_output_that_holds_a_common_word_by_chance_stays_plain(project):
    body = """
    class S(Program):
        @dataclass
        class Options:
            branch: Secret
        outputs = (Output("domain"), Output("url"))
        def plan(self, ctx):
            return StepPlan(outputs={"domain": "domain.example", "url": "git://x/main"})
    """
    module(project, "s.py", body)
    maker = {"name": "s", "uses": "./s.py:S", "with": {"branch": "main"}}
    configure(project, maker, files("a", {"f": "${steps.s.domain}"}))
    result = project.lely("apply", "-t", "dev", "--yes", "-f", "json").json
    assert result["steps"][0]["outputs"]["url"] == {"$secret": True}
    assert live(project) == {"a/f": "domain.example"}
    project.lely("output", "-t", "dev", "s.url", code=1, error="is a secret")


def test_rows_of_quotes_and_backslashes_are_masked_and_a_near_miss_ends(project):
    script = r"""
    import html, json, shlex, urllib.parse
    from lely.toolkit.masking import mask, register

    for row in ("\\", "'", '"', "\\\n", "\\'\"", "\x01", "%25", "&amp;", "é"):
        secret = f"Zx9{row * 40}Qy8"
        register(secret)
        for spell in (str, repr, json.dumps, shlex.quote, html.escape, urllib.parse.quote):
            text = spell(secret)
            assert "Zx9" not in mask(text) and "Qy8" not in mask(text), text
            mask(text.replace("Qy8", "other Qy8"))
    """
    project.run("python", project.write("rows.py", script))
