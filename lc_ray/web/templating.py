"""Filling the Jinja templates in `templates/`. Whatever isn't `Markup` already is escaped, so a word is never HTML."""

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("lc_ray.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def fill(template: str, /, **values: object) -> str:
    """Return the HTML that the template of this file name gives for the values."""
    return _TEMPLATES.get_template(template).render(values)
