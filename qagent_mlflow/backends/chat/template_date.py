"""Fixes the date that a chat template prints, so that a prompt does not depend on the day of the run."""

from datetime import datetime

# It is the same for every run, so that runs from different days can be compared and resumed.
TEMPLATE_DATE = datetime(2025, 7, 1, 12)
_CLOCK = "strftime_now"
_DIRECTIVES = [f"%{code}" for code in "aAbBcdDefFGhHIjmMpRSTuUVwWxXyYzZ"] + [f"%-{code}" for code in "dHIm"]


def template_date(template: str | None) -> str | None:
    """Return the date for the manifest, or None if the template does not read the clock."""
    return TEMPLATE_DATE.date().isoformat() if template and _CLOCK in template else None


def with_fixed_date(template: str) -> str:
    """Return the template with its own definition of the clock function, which any Jinja engine will use."""
    if not template_date(template):
        return template
    # Not every C library knows the directives that drop a leading zero.
    values = {
        directive: TEMPLATE_DATE.strftime(directive.replace("-", "")).lstrip("0" if "-" in directive else "")
        for directive in _DIRECTIVES
    }
    filters = "".join(f" | replace('{directive}', '{value}')" for directive, value in values.items())
    # The macro's closing tag strips no white space, since the template's own may matter.
    return f"{{% macro {_CLOCK}(format) %}}{{{{ format{filters} }}}}{{% endmacro %}}\n{template}"
