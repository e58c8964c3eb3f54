"""The fake's own side: the script, the faults, the cache and the bill."""

import collections
import itertools
import threading
import time
import traceback
from dataclasses import replace

import msgspec

from tests.fake import cache, models, rules
from tests.fake.faults import BREAKS, Fault
from tests.fake.held import Sent, Threads
from tests.fake.prompt import Refusal, Seen, count
from tests.fake.script import Call, Say, as_say
from tests.fake.server import Server
from tests.fake.tls import company_tls
from tests.fake.wire import Answer

KEY = "sk-fake-not-a-real-key-0000000000"
REFS = {"messages": "anthropic/claude-sonnet-5-6", "responses": "openai/gpt-6.2-sol", "chat": "openai/local-model"}

_REJECTIONS = ("quota", "image", "history", "overflow")
_QUIRKS = ("silent", "slow", "no_usage", "evict", "truncate", "other_model", "full_price", "odd_usage", "edited")
_MESSAGES = {401: "invalid x-api-key", 429: "Too many requests", 529: "Overloaded"}
_HALF_SAID = Say("This reply will not reach its end, so none of it may count.", [Call("bash", command="touch partial")])


class FakeProvider:
    def __init__(self, window=None, flavour="vllm", require_key=False, port=0):
        self.window, self.flavour, self.require_key = window, flavour, require_key
        self.refuses, self.most_bytes = {}, None
        self.respond = "done"
        self.on_checkpoint = "Summary of the work so far: the task is under way, and its next step is still to do."
        self.on_aside = "ok"
        self.on_search = Say("It marks a ship's load.", pages=[("https://example.com/line", "Load line")])
        self.requests, self.refused, self.probes = [], [], []
        self.bill, self.connections, self.loaded = 0.0, 0, False
        self.lacks, self.threads, self.sockets, self.upgrades = set(), Threads(), [], 0
        self.greetings, self.turned_down, self.tunnels, self.tunnel_tls = [], [], [], None
        self.replied_at = {}  # by purpose
        self.stopped = threading.Event()
        self._script, self._faults = collections.deque(), []
        self._cache, self._pieces, self._answered = cache.Cache(), {}, {}
        self._numbers, self._offset, self._paused = itertools.count(1), 0.0, False
        self._lock = threading.RLock()
        self._server = Server(self, port)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stopped.set()
        self._server.shutdown()
        self._server.hang_up()
        self._server.server_close()

    def use_tls(self, folder):
        """Returns the file of the company's authority that signed for it."""
        context, authority = company_tls(folder, "127.0.0.1")
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        return authority

    def stand_in_for(self, folder, *hosts):
        """Returns the variables that make the fake a company's proxy, which answers for those hosts itself."""
        self.tunnel_tls, authority = company_tls(folder, *hosts, well_formed=True)
        return {"https_proxy": self.url, "SSL_CERT_FILE": str(authority)}

    def env(self, vendor=None):
        variables = {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }
        return {name: value for name, value in variables.items() if name.startswith((vendor or "").upper())}

    @property
    def steps(self):
        return [seen for seen in self.requests if seen.purpose == "step" and seen.reply]

    def script(self, *replies):
        self._script.extend(replies)

    def clock(self):
        return time.time() + self._offset

    def advance(self, seconds):
        self._offset += seconds

    def fail(self, kind, times=1, purpose=None, after=0, **options):
        assert isinstance(kind, int) or kind in (*BREAKS, *_REJECTIONS, *_QUIRKS), f"no such fault: {kind}"
        self._faults.append(Fault(kind, times, purpose, after, options))

    def heal(self):
        self._faults.clear()

    def make_whole(self, state, body, *more):
        with self._lock:
            try:
                return state.whole(body, self.clock(), *more)
            except Refusal as refusal:
                (self.turned_down if refusal.code else self.refused).append(refusal.code or str(refusal))
                raise

    def answer(self, raw, headers, dialect, sent=None):
        with self._lock:
            seen = Seen(raw, headers, dialect, self.clock(), self._pieces)
            seen.sent = sent or Sent(seen.at, len(raw))
            try:
                body, spec = self._admit(seen, raw)
            finally:
                self.requests.append(seen)
            fault = self._next_fault(seen)
            self._reject(seen, spec, fault)
            seen.usage = self._read_prompt(seen, body, spec, fault)
            reply = self._next_reply(seen, fault)
        try:
            say = as_say(reply, seen)  # outside the lock: a test may hold one request while others pass
        except Exception as error:
            self.refused.append(f"the test's own reply failed: {traceback.format_exc()}")
            raise Refusal(f"the test's own reply failed: {error!r}") from error
        with self._lock:
            return self._settle(seen, body, spec, fault, say), bool(body.get("stream")), fault

    def _admit(self, seen, raw):
        try:
            try:
                seen.read(body := msgspec.json.decode(raw))
                if self.require_key and seen.headers.get("authorization") != f"Bearer {KEY}":
                    raise Refusal(f"Incorrect API key provided: {seen.headers.get('authorization')}", 401)
                if self.most_bytes and len(raw) > self.most_bytes:
                    raise Refusal("Request exceeds the maximum allowed number of bytes.", 413)
                if not (spec := models.spec_of(seen.model)):
                    raise _unknown_model(seen)
                seen.resumes_pause = self._paused
                rules.optional_parts(seen, self.refuses)
                rules.check(seen, body, spec, self.window or spec.window, self.flavour)
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                raise Refusal(f"the request is not well formed: {error!r}") from error
        except Refusal as refusal:
            self.refused.append(str(refusal))
            raise
        return body, spec

    def _next_fault(self, seen):
        for fault in self._faults:
            if fault.purpose not in (None, seen.purpose) or fault.times == 0:
                continue
            if fault.after:
                fault.after -= 1
                continue
            if fault.times is not None:
                fault.times -= 1
            self._faults = [fault for fault in self._faults if fault.times != 0]
            seen.fault = fault.kind
            return fault
        return Fault()

    def _reject(self, seen, spec, fault):
        match fault.kind:
            case "quota":
                code = "enforced_spend_limit_reached" if seen.dialect == "messages" else "credit_balance_exhausted"
                raise Refusal(fault.options.get("message", "You have reached your limit."), 429, code)
            case "image":
                raise Refusal("Could not process image")
            case "history":
                raise Refusal(rules.BOUND_ELSEWHERE)
            case "overflow":
                raise rules.overflow(seen, spec, fault.options.get("limit", self.window or spec.window), self.flavour)
            case 404 if "message" not in fault.options:
                raise _unknown_model(seen)
            case int(status):
                refusal = Refusal(fault.options.get("message", _MESSAGES.get(status, "Injected fault")), status)
                refusal.code = fault.options.get("code")
                if "retry_after" in fault.options:
                    refusal.headers = {"retry-after": fault.options["retry_after"]}
                raise refusal

    def _read_prompt(self, seen, body, spec, fault):
        if fault.kind == "evict":
            self._cache.entries.clear()
        if fault.kind == "other_model":
            return cache.Usage(seen.tokens)
        kept = fault.options.get("tokens", 4096) if fault.kind == "truncate" else self.window or spec.window
        if seen.tokens > kept:  # only Ollama gets here unasked: the others have refused
            return cache.Usage(kept)
        return self._cache.use(seen, body, spec, seen.at)

    def _next_reply(self, seen, fault):
        if seen.prewarm:
            return Say(stop="length" if seen.dialect == "messages" else "end")
        scripted = seen.purpose == "step" and self._script
        if fault.kind in BREAKS:
            return self._script[0] if scripted and not callable(self._script[0]) else _HALF_SAID
        if scripted:
            return self._script.popleft()
        return self.respond if seen.purpose == "step" else getattr(self, f"on_{seen.purpose}")

    def _settle(self, seen, body, spec, fault, say):
        served = fault.options.get("model", "claude-haiku-4-5") if fault.kind == "other_model" else seen.model
        if fault.kind not in BREAKS:
            seen.reply, self._paused = say, say.stop == "pause"
        said = count(say.text) + count(say.thinking or "")
        seen.usage.output = said + sum(count(call.arguments) + 37 for call in say.calls)
        free = seen.dialect == "messages" and say.stop == "refusal" and not seen.usage.output
        seen.dollars = 0.0 if free else models.dollars(models.spec_of(served) or spec, seen.usage)
        service = "default" if fault.kind == "full_price" else body.get("service_tier") or body.get("speed", "default")
        seen.dollars *= {"flex": 0.5, "fast": 2}.get(service, 1)
        if say.pages:
            assert "web_search" in seen.tools
            seen.dollars += 0.01
        self.bill += seen.dollars
        asked = seen.dialect != "chat" or not body.get("stream") or body.get("stream_options", {}).get("include_usage")
        usage = seen.usage if asked and fault.kind != "no_usage" else None
        usage = replace(usage, output=-1) if fault.kind == "odd_usage" else usage
        signature = rules.signature(seen, say.thinking) if say.thinking is not None else ""
        named = body.get("diagnostics", {}).get("previous_message_id")
        named = named or body.get("prompt_cache_options", {}).get("comparison_response_id")
        settings = cache.settings_of(body)
        miss = cache.miss_reason(seen, settings, *self._answered[named]) if named in self._answered else None
        answer = Answer(say, next(self._numbers), served, usage, signature, miss, spec.vendor, self.flavour)
        answer.withheld, answer.service = rules.withheld(seen, body), service
        self._answered[answer.id] = seen, settings
        return answer


def _unknown_model(seen):
    if seen.dialect == "messages":
        return Refusal(f"model: {seen.model}", 404)
    return Refusal(f"The model `{seen.model}` does not exist.", 404, "model_not_found")
