"""The explorer's routes. They serve its own page, and are not an interface for other programs."""

import posixpath
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from fastapi import Body, Depends, FastAPI, Header, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response

from lc_ray.errors import InputError, MissingPartError
from lc_ray.explorer import annotation, answering, concept_page, consolidation, labels_page, word_page
from lc_ray.explorer.find_page import Finder, Hypothesis
from lc_ray.explorer.guard import Guard
from lc_ray.explorer.messages import for_page
from lc_ray.explorer.model_output import Asked, ModelOutput
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.site import Site
from lc_ray.explorer.typed_text import SentenceReader, TypedIn, example_texts
from lc_ray.explorer.views import Json, OutdatedError, Place, Views
from lc_ray.labels.answers import ANSWER_WORDS
from lc_ray.labels.undoing import undo
from lc_ray.web.page import render_explorer

if TYPE_CHECKING:
    from lc_ray.explorer.bcn_pages import BcnPages

# The routes that answer from the page's state alone.
_PAGES: dict[str, Callable[[Views, Place], Json]] = {
    "concepts": Views.concepts,
    "map": Views.map,
    "concept": concept_page.concept,
    "relatives": concept_page.relatives,
    "words": concept_page.words,
    "sentences": concept_page.sentences,
    "word": word_page.word,
    "shown": annotation.shown,
}


def _newest_views(request: Request) -> Views:
    return request.app.state.site.views()


def _views_shown(request: Request, lc_ray_edition: Annotated[str | None, Header()] = None) -> Views:
    """Return the run's views, unless the page was opened on a pass that another has replaced since."""
    views = _newest_views(request)
    if lc_ray_edition not in (None, views.edition):
        raise OutdatedError("The run has changed since this page was opened. Reload the page.")
    return views


# Whatever shows concepts takes `Shown`, so that one page never mixes two passes. An answer names its own clustering,
# and must not be lost, so storing it takes `Newest`.
Shown = Annotated[Views, Depends(_views_shown)]
Newest = Annotated[Views, Depends(_newest_views)]


def create_app(site: Site | None, bcn: "BcnPages | None", settings: ServeSettings, token: str | None) -> Guard:
    """Make the web application for a run, a BCN or both, behind the guard that checks each request.

    `token` is None if none is needed.
    """
    app = FastAPI(openapi_url=None)  # its documentation pages load scripts from elsewhere
    app.state.site = site
    page = render_explorer(
        posixpath.basename(site.views().stored.folder.root) if site else _overview(None, bcn)["title"]
    )

    @app.get("/")
    def home() -> Response:
        return HTMLResponse(page)

    @app.get("/favicon.ico")
    def icon() -> Response:
        return Response(status_code=204)

    @app.get("/api/run")
    def run() -> Response:
        return JSONResponse(_overview(site, bcn))

    @app.get("/api/edition")
    def edition() -> Response:
        return JSONResponse({"edition": site.views().edition if site else None})

    if site:
        _add_browsing(app, settings)
        _add_model_output(app, settings)
        _add_labelling(app, settings)
    if bcn:
        _add_bcn(app, bcn)
    # The handler of Exception is called last of all, and the error is then still printed.
    for kind in (InputError, MissingPartError, RequestValidationError, OSError, Exception):
        app.add_exception_handler(kind, _explain)
    return Guard(app, [settings.host, *settings.allow_host], token)


def _overview(site: Site | None, bcn: "BcnPages | None") -> Json:
    """Describe what is served. A BCN without a run stands in for one, with its own title, model and layers."""
    of_bcn = bcn.overview() if bcn else None
    if site:
        return site.views().overview | {"bcn": of_bcn, "answerWords": ANSWER_WORDS}
    assert of_bcn is not None
    return of_bcn | {"bcn": of_bcn, "isBcnAlone": True, "served": True, "edition": None, "tagsets": []}


def _add_browsing(app: FastAPI, settings: ServeSettings) -> None:
    reader = SentenceReader(settings)
    finder = Finder(settings)

    def add_page(name: str, page: Callable[[Views, Place], Json]) -> None:
        @app.get(f"/api/{name}")
        def route(views: Shown, place: Annotated[Place, Query()]) -> Response:
            return JSONResponse(page(views, place))

    for name, page in _PAGES.items():
        add_page(name, page)

    @app.post("/api/read")
    def read(views: Shown, layer: Annotated[int, Body()], text: Annotated[TypedIn, Body()]) -> Response:
        return JSONResponse(reader.read(views, layer, text))

    @app.get("/api/examples")
    def examples(views: Shown) -> Response:
        return JSONResponse({"examples": example_texts(views)})

    @app.post("/api/find")
    def find(views: Shown, asked: Hypothesis) -> Response:
        return JSONResponse(finder.find(views, asked))


def _add_bcn(app: FastAPI, bcn: "BcnPages") -> None:
    from lc_ray.explorer.bcn_pages import Comparison, Search

    @app.get("/api/bcn/targets")
    def targets(layer: int, suggestions: bool = False) -> Response:
        return JSONResponse(bcn.targets(layer, suggestions))

    @app.post("/api/bcn/search")
    def search(asked: Search) -> Response:
        return JSONResponse(bcn.search(asked))

    @app.post("/api/bcn/compare")
    def compare(asked: Comparison) -> Response:
        return JSONResponse(bcn.compare(asked))


def _add_model_output(app: FastAPI, settings: ServeSettings) -> None:
    output = ModelOutput(settings)

    @app.get("/api/head")
    def head(views: Shown) -> Response:
        return JSONResponse(output.head(views))

    @app.post("/api/explain")
    def explain(views: Shown, asked: Asked) -> Response:
        return JSONResponse(output.explain(views, asked))

    @app.get("/api/promoted")
    def promoted(views: Shown, layer: int, concept: int) -> Response:
        return JSONResponse(output.promoted(views, layer, concept))


def _add_labelling(app: FastAPI, settings: ServeSettings) -> None:
    @app.get("/api/questions")
    def questions(views: Shown, layer: int, annotator: str) -> Response:
        asked = annotation.questions(views, settings, layer, annotator)
        return JSONResponse(asked | {"alone": consolidation.lone_answers(views, layer, asked["annotator"])})

    @app.post("/api/answer")
    def answer(views: Newest, given: answering.GivenAnswer) -> Response:
        stored = answering.store_answer(views, given)
        return JSONResponse(stored | {"alone": consolidation.lone_answers(views, given.layer, given.annotator)})

    @app.get("/api/consolidation")
    def side_by_side(views: Shown, layer: int, annotator: str = "", by: str = "") -> Response:
        return JSONResponse(consolidation.consolidation(views, settings, layer, annotator, by))

    @app.post("/api/unanimous")
    def unanimous(views: Newest, shown: consolidation.ShownAnswers) -> Response:
        return JSONResponse(consolidation.accept_unanimous(views, shown))

    @app.post("/api/alone")
    def alone(views: Newest, shown: consolidation.ShownAnswers) -> Response:
        return JSONResponse(consolidation.accept_lone_answers(views, shown))

    @app.get("/api/labels")
    def labels(views: Shown, layer: int) -> Response:
        return JSONResponse(labels_page.label_tree(views, layer))

    @app.get("/api/vocabulary")
    def vocabulary(views: Newest) -> Response:
        with views.store.lock:
            return JSONResponse({"vocabulary": answering.vocabulary(views.store.history())})

    @app.post("/api/rename")
    def rename(views: Newest, asked: labels_page.Rename) -> Response:
        return JSONResponse(labels_page.rename(views, asked))

    @app.post("/api/undo")
    def take_back(views: Newest, undoes: Annotated[str, Body(embed=True)]) -> Response:
        return JSONResponse(undo(views.store, undoes))


def _explain(_: Request, error: Exception) -> Response:
    """Turn an error into a reply whose message the page can show."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        return JSONResponse({"error": str(cause or f"{first['loc'][-1]}: {first['msg']}.")}, 400)
    if isinstance(error, OSError):
        return JSONResponse({"error": f"The server can't use its folder: {error.strerror or 'it failed'}."}, 503)
    if isinstance(error, OutdatedError):
        return JSONResponse({"error": str(error)}, 409)
    if isinstance(error, InputError | MissingPartError):
        return JSONResponse({"error": for_page(str(error))}, 404 if isinstance(error, MissingPartError) else 400)
    return JSONResponse({"error": "This is a fault in lc-ray. The terminal of `lc-ray serve` has the details."}, 500)
