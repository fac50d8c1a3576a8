"""The explorer's routes. They serve its own page, and are not an interface for other programs."""

from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response

from lc_ray.errors import InputError, MissingPartError
from lc_ray.explorer.annotation import Annotation, GivenAnswer, ShownAnswers
from lc_ray.explorer.guard import Guard
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.typed_text import SentenceReader
from lc_ray.explorer.views import Place, Views
from lc_ray.web.page import render_explorer

PlaceInQuery = Annotated[Place, Query()]


def create_app(views: Views, settings: ServeSettings, token: str | None) -> Guard:
    """Make the web application, behind the guard that checks each request. `token` is None if none is needed."""
    app = FastAPI(openapi_url=None)  # its documentation pages load scripts from elsewhere
    page = render_explorer(views.overview["title"])
    annotation = Annotation(views, settings)
    reader = SentenceReader(views, settings)

    @app.get("/")
    def home() -> Response:
        return HTMLResponse(page)

    @app.get("/favicon.ico")
    def icon() -> Response:
        return Response(status_code=204)

    @app.get("/api/run")
    def run() -> Response:
        return JSONResponse(views.overview)

    def add_view(name: str, view: Any) -> None:
        @app.get(f"/api/{name}")
        def route(place: PlaceInQuery) -> Response:
            return JSONResponse(view(place))

    for name in ("concepts", "concept", "sentences", "word", "map"):
        add_view(name, getattr(views, name))
    add_view("shown", annotation.shown)

    @app.post("/api/read")
    def read(layer: Annotated[int, Body()], text: Annotated[str, Body(max_length=2000)]) -> Response:
        return JSONResponse(reader.read(layer, text))

    @app.get("/api/questions")
    def questions(layer: int, annotator: str) -> Response:
        return JSONResponse(annotation.questions(layer, annotator))

    @app.post("/api/answer")
    def answer(given: GivenAnswer) -> Response:
        return JSONResponse(annotation.answer(given))

    @app.get("/api/consolidation")
    def consolidation(layer: int, annotator: str = "") -> Response:
        return JSONResponse(annotation.consolidation(layer, annotator))

    @app.post("/api/unanimous")
    def unanimous(shown: ShownAnswers) -> Response:
        return JSONResponse(annotation.accept_unanimous(shown))

    @app.get("/api/labels")
    def labels(layer: int) -> Response:
        return JSONResponse(annotation.label_tree(layer))

    for kind in (InputError, MissingPartError, RequestValidationError, OSError):
        app.add_exception_handler(kind, _explain)
    return Guard(app, [settings.host, *settings.allow_host], token)


def _explain(_: Request, error: Exception) -> Response:
    """Turn an error into a reply whose message the page can show."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{first['loc'][-1]}: {first['msg']}."}, 400)
    if isinstance(error, OSError):
        return JSONResponse({"error": f"The server can't use the run folder: {error.strerror or 'it failed'}."}, 503)
    return JSONResponse({"error": str(error)}, 404 if isinstance(error, MissingPartError) else 400)
