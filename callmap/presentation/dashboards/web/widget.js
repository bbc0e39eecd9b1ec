// The browser's half of a dashboard. It knows no page: attributes in the HTML say what to ask Python for.
//   data-do: on a click or submit    data-change: when a field changes    data-key: a key that clicks or enters it
//   data-hover: show this call       data-slot: where an answer goes      data-poll: ask this every second
//   data-once: only when nothing that could change the page is on its way data-seen: a call shown with its label
//   data-opens: the answer is a page for a new tab                        data-focus: go to the label box at once
//   data-steady: a slot that is left alone if it would not change

const CHUNK_BYTES = 4e6; // Jupyter refuses messages over 10 MB
const REVIEWER = "callmap-reviewer";
const SEEN = "callmap-seen";
const PASSIVE = ["hover", "play", "ping", "poll", "plotly", "confidence"];
const BULKY = ["plotly", "upload", "download", "report"];
const LASSO_MS = 500; // plotly names a lasso's calls up to 100 ms after it is let go
const RESUMED = "The connection was lost for a while. Check that your last step was saved.";

// What a tab keeps through a reload, which under Voila starts a new Python.
const recall = (key, otherwise) => JSON.parse(sessionStorage.getItem(key)) ?? otherwise;
const keep = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

function render({ model, el }) {
  // The first attribute keeps JupyterLab's shortcuts away from keys pressed in here.
  el.innerHTML = `<div data-lm-suppress-shortcuts="true" class="callmap" tabindex="0"><div data-slot="page"></div>
    <footer role="status"><span></span><small></small></footer><aside role="alert"></aside><audio></audio></div>`;
  const root = el.firstElementChild, find = (selector) => root.querySelector(selector);
  const view = Math.random().toString(36);
  // In a notebook, Python outlasts a reload, and each new dashboard starts afresh.
  const memory = document.body.dataset.voila ? `callmap ${location.pathname}${location.search}` : `callmap ${view}`;
  let waiting = [], serial = 0, started = false, closed = false, drawing = Promise.resolve();
  let map = null, nextHover = null, upload = null, tab = null, held = null, plotlyArrived;
  const plotlyReady = new Promise((resolve) => (plotlyArrived = resolve));

  const awaits = (...actions) => waiting.some((request) => actions.includes(request.do));
  const changing = () => waiting.some((request) => !PASSIVE.includes(request.do));
  const later = (step) => (drawing = drawing.then(step).catch(console.error));
  const focus = (selector) => (selector ? find(selector) : root)?.focus({ preventScroll: !selector });
  const remember = (values) => keep(memory, { ...recall(memory, {}), ...values });

  function say(text, problem) {
    find("footer span").textContent = text;
    find("footer").className = problem ? "problem" : "";
  }

  function ask(request, buffers = []) {
    if (find("aside").textContent) return; // there is no connection
    if (held) return held.push([request, buffers]);
    const fields = { reviewer: localStorage[REVIEWER] ?? "" };
    for (const field of root.querySelectorAll("[name]:not([type=radio]:not(:checked))"))
      fields[field.name] = field.type === "checkbox" ? field.checked : field.value;
    if (!PASSIVE.includes(request.do)) fields.memory = { ...recall(memory, {}), seen: recall(SEEN, []) };
    if (find("footer.problem") && (request.do === "play" || !PASSIVE.includes(request.do))) say("");
    waiting.push({ serial: ++serial, do: request.do, time: Date.now() });
    root.ariaBusy = true;
    try {
      model.send({ ...fields, ...request, view, serial }, undefined, buffers);
    } catch {
      // Jupyter closes a widget's channel when its Python ends.
      if (document.body.dataset.voila) closed = started;
      else say("Python has stopped. Run this notebook's cells again; your decisions are saved.", true);
    }
  }

  // One hover at a time, and then only the latest, so that a sweep across the map leaves no backlog.
  function hover(call) {
    nextHover = awaits("hover") ? call : null;
    if (nextHover === null) ask({ do: "hover", call });
  }

  // Requests wait for the lasso's calls, or a label that is typed at once would go to the selection before.
  function dragged() {
    focus("[name=new_label]"); // before Python answers, so that no letter of a label acts as a key
    const mine = (held ??= []);
    setTimeout(() => held === mine && release(), LASSO_MS);
  }

  function release(...first) {
    const requests = [...first, ...(held ?? [])];
    held = null;
    for (const request of requests) ask(...request);
  }

  function act(element, fields = {}) {
    if ("once" in element.dataset && changing()) return false;
    if ("opens" in element.dataset) {
      tab = open(); // now, because browsers allow a new tab only straight after a click
      if (tab) tab.document.body.textContent = "Writing the report, with the labels as they are now…";
    }
    if ("focus" in element.dataset) focus("[name=new_label]");
    ask({ ...element.dataset, ...fields });
    return true;
  }

  async function sendChunk() {
    const { file, offset } = upload;
    const chunk = await file.slice(offset, (upload.offset += CHUNK_BYTES)).arrayBuffer();
    ask({ do: "upload", file: file.name, size: file.size, offset }, [chunk]);
  }

  function loadPlotly() {
    const script = document.querySelector("#callmap-plotly");
    if (window.Plotly) plotlyArrived();
    else if (!awaits("plotly") && !script) ask({ do: "plotly" });
    script?.addEventListener("load", plotlyArrived);
    script?.addEventListener("error", loadPlotly); // it has removed itself by then
  }

  async function draw(traces, extent) {
    loadPlotly();
    await plotlyReady;
    if (!find(".map")) return;
    map ??= callMap(find(".map"), {
      hover,
      pick: (call) => ask({ do: "pick", call }),
      dragged,
      select: (calls, add) => release([{ do: "select", calls, add }]),
    });
    await map.draw(traces, extent);
  }

  function fill(name, html) {
    const focused = root.contains(document.activeElement) && document.activeElement;
    if (name === "page") {
      map?.remove();
      map = null;
    }
    const slot = find(`[data-slot~=${name}]`);
    if (!slot || ("steady" in slot.dataset && slot.filledWith === html)) return;
    slot.filledWith = html;
    const list = slot.querySelector(".scroll[data-slot]"), scrolled = list?.scrollTop;
    slot.innerHTML = html;
    if (scrolled) slot.querySelector(`[data-slot=${list.dataset.slot}]`)?.scrollTo(0, scrolled);
    if (name === "page" && find("[name=reviewer]")) find("[name=reviewer]").value = localStorage[REVIEWER] ?? "";
    if (focused && !focused.isConnected) focus();
    const shown = [...slot.querySelectorAll("[data-seen]")].map((element) => element.dataset.seen);
    if (shown.length) keep(SEEN, [...new Set([...recall(SEEN, []), ...shown])]);
  }

  function play(address, note) {
    const audio = find("audio");
    URL.revokeObjectURL(audio.src);
    audio.src = address;
    audio.play().catch(() => {}); // the next call may cut this one short
    find("footer small").textContent = note && `Played ${note}.`;
  }

  function resume() {
    remember({ resumed: true });
    if (!awaits("start")) ask({ do: "start" });
  }

  function reload() {
    remember({ resumed: true });
    location.reload();
  }

  function finish(answered) {
    const lost = waiting.filter((request) => request.serial < answered && request.do !== "ping");
    const action = waiting.find((request) => request.serial === answered)?.do;
    waiting = waiting.filter((request) => request.serial > answered);
    if (lost.some((request) => request.do === "plotly")) loadPlotly();
    if (lost.length) resume();
    else if (action === "start") {
      if (recall(memory, {}).resumed) say(RESUMED);
      remember({ resumed: false });
      started = true;
    }
    if (action === "report" && tab) tab.close(); // it could not be written, and the foot of the page says why
    if (action === "hover" && nextHover !== null) hover(nextHover);
    later(() => (root.ariaBusy = waiting.length > 0));
  }

  function receive(message, buffers) {
    if (message.view !== view) return;
    const address = (type) => URL.createObjectURL(new Blob(buffers, { type }));
    const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
    for (const [name, html] of Object.entries(message.slots ?? {})) fill(name, html);
    if ("status" in message) say(message.status, message.problem);
    if ("sound" in message) play(address("audio/wav"), message.sound);
    if ("focus" in message) focus(message.focus);
    if (message.remember) remember(message.remember);
    if (message.opens && tab) {
      tab.location = address("text/html;charset=utf-8");
      tab = null;
    } else if (message.download) make("a", { href: address(), download: message.download }).click();
    if (message.plotly) {
      const src = address("text/javascript;charset=utf-8");
      document.head.append(make("script", { id: "callmap-plotly", src, onload: plotlyArrived }));
    }
    if (message.traces) later(() => draw(message.traces, message.extent));
    if (message.mark) later(() => map?.mark(message.mark));
    if (message.reveal) later(() => map?.reveal(message.reveal));
    if (message.more) sendChunk();
    if (message.done) finish(message.done);
  }

  root.addEventListener("click", (event) => {
    const element = event.target.closest(":is(button, a)[data-do]");
    if (!element) return;
    event.preventDefault();
    act(element);
  });
  root.addEventListener("submit", (event) => {
    event.preventDefault();
    const form = event.target;
    if (act(form, Object.fromEntries(new FormData(form))) && form.matches(".labelling")) {
      form.reset();
      if (!form.dataset.type) focus(); // after naming a type, the next name may follow at once
    }
  });
  root.addEventListener("input", ({ target }) => {
    if (target.name === "reviewer") localStorage[REVIEWER] = target.value;
  });
  root.addEventListener("change", ({ target }) => {
    if (target.files?.length) {
      upload = { file: target.files[0], offset: 0 };
      sendChunk().then(() => (target.value = ""));
    } else if (target.closest("[data-change]")) ask({ do: target.closest("[data-change]").dataset.change });
  });
  root.addEventListener("mouseover", ({ target }) => {
    const call = target.closest("[data-hover]")?.dataset.call;
    if (call && call !== find("[name=current]").value) hover(call);
  });
  // Plotly swallows the press, which would leave the keys with the notebook.
  root.addEventListener("pointerdown", ({ target }) => target.closest(".map") && focus(), true);
  root.addEventListener("keydown", (event) => {
    const typing = event.target.matches("textarea, input:not([type=checkbox], [type=radio])");
    if (event.key === "Escape" || (event.key === "Enter" && event.target.name === "reviewer")) focus();
    if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const element = find(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
    if (!element) return;
    event.preventDefault(); // or a list that has the focus would jump to the entry that starts with this key
    if (element.matches("input")) element.focus();
    else element.click();
  });

  model.on("msg:custom", receive);
  if (model.get("first") === "explorer") loadPlotly(); // the browser reads it while Python opens the study
  ask({ do: "start" });
  if (document.body.dataset.voila) new ResizeObserver(() => document.activeElement === document.body && focus()).observe(root);

  const poller = setInterval(() => find("[data-poll]") && !waiting.length && ask({ do: "poll" }), 1000);
  const stopWatching = watchConnection({
    closed: () => closed,
    overdue: () => waiting.length > 0 && Date.now() - waiting[0].time > POLL_MS,
    canReload: () => started && !awaits(...BULKY), // over a slow link, those take long without being lost
    ping: () => ask({ do: "ping" }),
    warn: (text) => find("aside").textContent !== text && (find("aside").textContent = text),
    resume,
    reload,
  });
  return () => {
    model.off("msg:custom", receive);
    clearInterval(poller);
    stopWatching();
    map?.remove();
  };
}

export default { render };
