"""The vendors' own web search. Offering it changes a request's prefix, so it only ever goes in a request of its own."""

from agent.messages import Json
from agent.model import Model

MOST_SEARCHES = 3  # in one request: room to rephrase a query, and a bound on the fee

TOOLS: dict[str, Json] = {
    # Called directly, it needs no code execution, which the fast models may lack.
    "messages": {
        "type": "web_search_20260318",
        "name": "web_search",
        "max_uses": MOST_SEARCHES,
        "allowed_callers": ["direct"],
    },
    "responses": {"type": "web_search", "user_location": {"type": "approximate"}},  # else it assumes the United States
}


def offers_web_search(model: Model) -> bool:
    return model.first_party and model.dialect in TOOLS and model.takes("web_search")
