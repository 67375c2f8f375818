"""Fill the YAML templates beside this module."""

from __future__ import annotations

import json
import re

import jinja2

_NOT_PLAIN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def render(name: str, **values: object) -> str:
    """Fill one template. In it, `<<< value | quoted >>>` writes any value as YAML."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("accel_harness.scaffold", "."),
        variable_start_string="<<<",  # the braces are Actions' own
        variable_end_string=">>>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = _as_yaml
    return environment.get_template(name).render(**values)


def _as_yaml(value: object) -> str:
    """JSON is YAML, once the characters that YAML forbids or takes for a line break are escaped too."""
    text = json.dumps(value, ensure_ascii=False)
    return _NOT_PLAIN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
