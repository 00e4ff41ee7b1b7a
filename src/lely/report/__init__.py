"""One report, and its three views: `terminal.lines`, `markdown.markdown` and `html.html`.

lely and stevin both show their plans through this. A report holds plain text that is masked
already, and each view escapes it.
"""

from lely.report.model import Report, Row, Section
from lely.report.rows import changes_section, consent_flags

__all__ = ["Report", "Row", "Section", "changes_section", "consent_flags"]
