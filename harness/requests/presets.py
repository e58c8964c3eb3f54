"""The endpoints that need no settings, as data. With no choice made, the first that has credentials is used."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agent.model import Dialect, Effort, Extra, Part
from agent.providers import routes

CHATGPT = "chatgpt"
CHATGPT_USAGE = "https://chatgpt.com/settings/usage"
WORKSPACE_HEADER, WORKSPACE_VARIABLE = "anthropic-workspace-id", "ANTHROPIC_WORKSPACE_ID"


@dataclass(frozen=True)
class Preset:
    title: str
    home: str = ""  # empty for a cloud, whose client works it out
    key_variables: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()  # fast, standard, deep
    protocol: Dialect | None = "chat"  # None: Responses for GPT, and Chat Completions for the rest
    url_variable: str | None = None  # moves it
    cloud: routes.Route | None = None
    chosen_by: str | None = None  # a variable that chooses it, whatever keys are set
    set_up_by: tuple[str, ...] = ()  # variables that stand for a key
    needs_key: bool = True
    vendor_headers: bool = False  # the SDK's header variables are meant for it
    price_list: str | None = None  # its name in genai-prices, where its prices are its own
    without: tuple[Part, ...] = ()  # known to be refused, so that no request has to find that out
    max_output: int | None = None  # what all its models take, where that is little
    images: bool = False  # all its current models read them
    text_only: tuple[str, ...] = ()  # but for these
    efforts: Mapping[str, tuple[Effort, ...]] = field(default_factory=dict)  # by the start of a model's id
    extras: tuple[Extra, ...] = ()
    session_headers: tuple[str, ...] = ()  # they route a request to the server that has its cache
    # At `home` only, since a gateway that a variable moves it to may take neither.
    increments: bool = False  # steps go over a WebSocket, which keeps nothing once it is closed
    gzip: bool = False  # known to take a compressed body
    on_plan: bool = False  # a login to a subscription takes the place of a key
    advice: Mapping[str, str] = field(default_factory=dict)  # as in `Address`


def _claude(prefix: str = "") -> tuple[str, ...]:
    return tuple(f"{prefix}claude-{name}" for name in ("haiku-5-5", "sonnet-5-6", "opus-5-6"))


_GPT = ("gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra")
_TO_HIGH: tuple[Effort, ...] = ("low", "medium", "high")
_TO_MAX: tuple[Effort, ...] = ("low", "high", "max")
_AWS_ADVICE = {"kind=auth": "Check AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK, and that you have access to this model"}
_AZURE_ADVICE = {
    "API deployment": 'Name your deployment in --model, and its model in models."ENDPOINT/NAME".base',
    "kind=auth": "Check the key or, without one, run `az login` and check your role on this resource",
}

PRESETS = {
    CHATGPT: Preset(  # first, since signing in says more about what the user wants than a variable does
        "ChatGPT",
        "https://api.openai.com/v1",
        tiers=_GPT,
        protocol="responses",
        without=(
            *("output_limit", "cache_options", "breakpoints", "diagnostics"),
            *("effort_changes", "bare_tools", "flex", "fast", "search_limit"),
        ),
        session_headers=("session-id", "session_id"),  # Codex sends the first, and the second is known to work
        increments=True,
        on_plan=True,
        advice={
            "kind=quota": f"See your plan's limits at {CHATGPT_USAGE}",
            "kind=auth": "Sign in again with /login or `plimsoll login`, or run `plimsoll logout` to use a key",
        },
    ),
    "anthropic": Preset(
        "Anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        _claude(),
        "messages",
        "ANTHROPIC_BASE_URL",
        vendor_headers=True,
        gzip=True,
    ),
    "openai": Preset(
        "OpenAI",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        _GPT,
        None,
        "OPENAI_BASE_URL",
        vendor_headers=True,
        increments=True,
    ),
    "openrouter": Preset(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        ("anthropic/claude-haiku-5.5", "anthropic/claude-sonnet-5.6", "anthropic/claude-opus-5.6"),
        session_headers=("x-session-id",),
    ),
    "bedrock": Preset(
        "Amazon Bedrock",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        tiers=_claude("global.anthropic."),
        protocol="messages",
        url_variable="ANTHROPIC_BEDROCK_BASE_URL",
        cloud=routes.Bedrock(),
        chosen_by="CLAUDE_CODE_USE_BEDROCK",
        needs_key=False,
        vendor_headers=True,
        price_list="aws",
        without=("diagnostics", "web_search", "fast"),
        advice=_AWS_ADVICE,
    ),
    "bedrock-mantle": Preset(
        "Amazon Bedrock, Mantle",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        tiers=_claude("anthropic."),
        protocol="messages",
        url_variable="ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        cloud=routes.Mantle(),
        chosen_by="CLAUDE_CODE_USE_MANTLE",
        needs_key=False,
        vendor_headers=True,
        price_list="aws",
        without=("diagnostics", "web_search", "fast"),
        advice=_AWS_ADVICE,
    ),
    "vertex": Preset(
        "Google Vertex AI",
        tiers=_claude(),
        protocol="messages",
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        cloud=routes.Vertex(),
        chosen_by="CLAUDE_CODE_USE_VERTEX",
        set_up_by=("ANTHROPIC_VERTEX_PROJECT_ID",),
        needs_key=False,
        vendor_headers=True,
        price_list="google",
        without=("diagnostics",),
        advice={"kind=auth": "Run `gcloud auth application-default login`, and check that this model is enabled"},
    ),
    "foundry": Preset(
        "Microsoft Foundry",
        key_variables=("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
        tiers=_claude(),
        protocol="messages",
        url_variable="ANTHROPIC_FOUNDRY_BASE_URL",
        cloud=routes.Foundry(),
        chosen_by="CLAUDE_CODE_USE_FOUNDRY",
        needs_key=False,
        vendor_headers=True,
        price_list="azure",
        without=("fast",),  # there it is a deployment of its own
        advice=_AZURE_ADVICE,
    ),
    "azure": Preset(
        "Azure OpenAI",
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        tiers=_GPT,
        protocol=None,
        url_variable="AZURE_OPENAI_ENDPOINT",
        cloud=routes.Azure(),
        needs_key=False,
        price_list="azure",
        without=("flex",),
        advice=_AZURE_ADVICE,
    ),
    "deepseek": Preset(
        "DeepSeek",
        "https://api.deepseek.com/v1",
        ("DEEPSEEK_API_KEY",),
        ("deepseek-flash", "deepseek-flash", "deepseek-v4-pro"),
        price_list="deepseek",
        images=True,
        text_only=("deepseek-v4-pro",),
        efforts={"deepseek-flash": _TO_MAX, "deepseek-v4-pro": ("high", "max")},
        extras=("reasoning_field",),
    ),
    "gemini": Preset(
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY",),
        ("gemini-3.8-flash", "gemini-4-hydrogen", "gemini-4-carbon"),
        price_list="google",
        images=True,
        efforts={"gemini-4-hydrogen": (*_TO_HIGH, "xhigh"), "gemini-4-carbon": _TO_HIGH, "gemini-3.8-flash": _TO_HIGH},
        extras=("call_signatures",),
    ),
    "mistral": Preset(
        "Mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        ("mistral-5-nano", "mistral-5-flash", "mistral-large-4"),
        price_list="mistral",
        without=("user_after_results",),
        images=True,
        text_only=("codestral", "devstral"),
        efforts={"mistral-5": _TO_MAX, "mistral-large-4": _TO_HIGH},
        extras=("cache_key",),
        session_headers=("x-affinity",),
    ),
    "xai": Preset(
        "xAI",
        "https://api.x.ai/v1",
        ("XAI_API_KEY",),
        ("grok-4.7",) * 3,
        price_list="x-ai",
        images=True,
        efforts={"grok-4.7": (*_TO_HIGH, "xhigh")},
        session_headers=("x-grok-conv-id",),
    ),
    "moonshot": Preset(
        "Moonshot",
        "https://api.moonshot.ai/v1",
        ("MOONSHOT_API_KEY",),
        ("kimi-k3.1-pro",) * 3,
        price_list="moonshotai",
        images=True,
        efforts={"kimi-k3": _TO_MAX},
        extras=("reasoning_field",),
    ),
    "zai": Preset(
        "Z.ai",
        "https://api.z.ai/api/paas/v4",
        ("ZAI_API_KEY",),
        ("glm-5.3-flash", "glm-5.4", "glm-5.4"),
        price_list="zai",
        images=True,
        text_only=("glm-4",),
        efforts={"glm-5.3": _TO_MAX, "glm-5.4": _TO_MAX},
        extras=("kept_thinking",),
    ),
    "groq": Preset("Groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), price_list="groq", max_output=16_384),
    "cerebras": Preset("Cerebras", "https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",), price_list="cerebras"),
    "together": Preset("Together", "https://api.together.ai/v1", ("TOGETHER_API_KEY",), price_list="together"),
    "fireworks": Preset(
        "Fireworks",
        "https://api.fireworks.ai/inference/v1",
        ("FIREWORKS_API_KEY",),
        price_list="fireworks",
        session_headers=("x-session-affinity",),
    ),
    "ollama": Preset("Ollama", "http://127.0.0.1:11434/v1", ("OLLAMA_API_KEY",), needs_key=False),
}
