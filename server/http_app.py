"""The HTTP routes."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from mcp.server.transport_security import TransportSecuritySettings
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from .access import AccessPolicy
from .errors import RequestError, convert_validation_errors
from .mcp_tools import build_mcp_server
from .messages import AskBody, AskResult, ErrorResult, FactResult, FactsBody, QuestionBody
from .middleware import JsonResponse, RequestGuard, build_error_response
from .page import build_page
from .service import Service

_PAGING_FIELDS = {"max_answers", "offset"}


def build_http_app(service: Service, policy: AccessPolicy) -> FastAPI:
    mcp_server = build_mcp_server(service)
    mcp_app = mcp_server.streamable_http_app(
        json_response=True,
        stateless_http=True,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # RequestGuard does that
    )
    app = FastAPI(
        title="kgebert",
        version=version("kgebert"),
        docs_url=None,  # both viewers load their scripts from a CDN
        redoc_url=None,
        telemetry={"auto_configure": False},
        lifespan=lambda _: mcp_server.session_manager.run(),
        responses={"4XX": {"model": ErrorResult}, "5XX": {"model": ErrorResult}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys([RequestError, RequestValidationError, HTTPException], _handle_error),
    )
    app.add_middleware(RequestGuard, policy=policy, timeout=service.timeout)
    app.router.routes.extend(mcp_app.routes)
    _add_api_routes(app, service)
    _add_page_routes(app, service)
    return app


def _add_api_routes(app: FastAPI, service: Service) -> None:
    @app.get("/health")
    async def get_health() -> Response:
        """Responds once the model is loaded, without a token and without waiting for any question."""
        return JsonResponse({"status": "ok"})

    @app.get("/schema")
    async def get_schema() -> Response:
        """The graph's classes and relations, and example questions."""
        return JsonResponse(service.get_schema())

    @app.post("/ask", response_model=AskResult)
    async def ask_question(body: AskBody) -> Response:
        """Answer a question, with its evidence."""
        result = await service.ask_question(body)
        is_page = body.model_fields_set & _PAGING_FIELDS or result.get("total", 0) > body.max_answers
        if not is_page:
            result.pop("total", None)
        return JsonResponse(result)

    @app.post("/facts", response_model=list[FactResult])
    async def find_facts(body: FactsBody) -> Response:
        """The facts of the graph that matter to a question, as sentences for a prompt."""
        return JsonResponse(await service.find_facts(body))


def _add_page_routes(app: FastAPI, service: Service) -> None:
    page, page_headers = build_page()

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return HTMLResponse(page, headers=page_headers)

    @app.get("/view", include_in_schema=False)
    async def get_initial_view() -> Response:
        return JsonResponse({"fields": service.question_fields, "schema": service.schema})

    @app.post("/view", include_in_schema=False)
    async def build_answer_view(body: QuestionBody) -> Response:
        return JsonResponse(await service.build_view(body))


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = convert_validation_errors(error.errors())
    elif isinstance(error, HTTPException):
        message = f"{request.method} {request.scope['path']:.80}: {error.detail}"
        error = RequestError(error.status_code, message, error.headers)
    assert isinstance(error, RequestError)
    return build_error_response(error)
