"""A strict fake provider: a real HTTP server on loopback that speaks Messages, Responses and Chat Completions.

    with FakeProvider() as fake:
        fake.script(Call("read", path="a.py"), [Call("bash", command="ls"), Call("bash", command="pwd")], "Fixed.")
        run(["plimsoll", "--model", REFS["messages"], "-p", "go"], env=os.environ | fake.env())
        assert not fake.refused and fake.requests[1].extends(fake.requests[0])

Setting up
    FakeProvider(window=None, flavour="vllm", require_key=False, port=0); each is an attribute too.
        window   None is the model's own, and 128,000 for a model that is neither Claude nor GPT
        flavour  how such a model is served: vllm, ollama, llama.cpp, litellm, openrouter, deepseek (wants its
                 reasoning back), zai, mistral (content in parts; no user message after results) or bare (no discovery,
                 no cache counts)
    fake.refuses = {text: message}   any request whose body holds that text gets a 400 with the message
    fake.most_bytes   a longer request gets a 413
    fake.lacks = {"sockets", "threads", "gzip"}   it takes all three, but for those named here; or "gzip, with a 502"
    fake.use_tls(folder), fake.stand_in_for(folder, *hosts)   serve HTTPS, or be a proxy; fake.tunnels has each CONNECT
    fake.url, fake.env()   all four provider variables; fake.env("openai") or fake.env("anthropic") for one pair
    REFS[dialect]          a model ref that reaches the fake in that dialect, given fake.env()

Replies: a str, a Call(name, **arguments), a list of Calls, or Say(text, calls, thinking, stop, pages).
    Call(name, {...}) takes a dict too, and Call(name, '{"cut') sends that text as it is.
    stop is end, length, window, pause, refusal or discard, as far as the dialect can say it.
    fake.script(*replies)  queues replies to steps. When it is empty, `fake.respond` answers, and else "done"
    fake.respond, fake.on_checkpoint, fake.on_aside, fake.on_search   function(request) -> reply, or a reply. May block

What was seen
    fake.requests  every Seen request, refused and failed ones too; fake.steps has the answered steps alone
        .raw .body .headers .purpose (step, checkpoint, aside) .prewarm .dialect .model .fault .at .dollars
        .usage (uncached, read, write, write_long, output, prompt; None unless billed)   .tokens
        .blocks (role, kind, text, id, name, is_error; kinds: tool, text, thinking, image, call, result, effort)
        .sent (at, size, gzip, socket, thread, continues): how it travelled. All else is of the whole that it stands for
        .effort (the level that the reply is written at)
        .text .system .tools (names) .results [(text, is_error)] .marks {block index: seconds} .extends(earlier)
    fake.refused   the message of each request that a real provider would have rejected
    fake.turned_down   the code of each increment whose beginning the server did not hold
    fake.sockets   each WebSocket (.is_open, .is_dead, .drop()); fake.upgrades counts refused ones too
    fake.greetings   the headers of each HEAD request
    fake.probes    the path of each discovery request
    fake.bill      dollars at list prices, worked out here and not by the product
    fake.clock(), fake.advance(seconds)   the cache's clock: real time plus an offset

Faults: fake.fail(kind, times=1, purpose=None, after=0, **options) hits the next requests, or the next of that
purpose, once `after` have passed. times=None lasts until fake.heal(). A failed request does not use up the script.
    429, 529, 401, 404, 500, ...  that status (retry_after=, message=, code=)
    quota (message=), image, history, overflow   the provider's own rejection
    reset, early_end, error_in_200, malformed, stall (seconds=)   most of a reply, and then that. All is billed
        error_in_200 takes error={code, message}, which then comes as a failed response
    silent (seconds=)  headers, a wait, then the reply      slow (seconds=)  that long between events
    no_usage   evict (empties the cache)   truncate (tokens=4096)   other_model (model=, litellm=False)
    edited (edit=, a function from the reply's events to those that are sent)
    odd_usage (a negative count)   full_price (the default service answers a request for flex or fast)

`python -m tests.fake --help` serves a script by hand.
"""

from tests.fake.prompt import Block, Seen
from tests.fake.provider import KEY, REFS, FakeProvider
from tests.fake.script import Call, Say

__all__ = ["KEY", "REFS", "Block", "Call", "FakeProvider", "Say", "Seen"]
