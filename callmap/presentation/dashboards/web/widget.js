// The browser's half of a dashboard. It knows no page: attributes in the HTML say what to ask Python for.
//   data-do: on a click or submit    data-change, data-input: when a field changes    data-key: a key that presses it
//   data-hover: show this call       data-slot: where an answer goes                  data-poll: ask this every second
//   data-calls: the calls that a form's action is about, in the element that names them to the user
//   data-once: only when nothing that could change the page is on its way             data-seen: shown with its label
//   data-opens: the answer is a page for a new tab        data-kept: Python keeps these fields, and is sent only changes
// Only the user's own clicks and keys move the focus.

const CHUNK_BYTES = 4e6; // Jupyter refuses messages over 10 MB
const REVIEWER = "callmap-reviewer";
const SEEN = "callmap-seen";
const PASSIVE = ["hover", "play", "ping", "poll", "plotly", "zoom"];
const REPEATABLE = ["play", "pick", "grain"]; // to any other button, a double click is one click
const NARROWING = ["find", "filter", "only", "draw"]; // until these are answered, nobody knows what is selected
const BULKY = ["plotly", "upload", "download", "report"];
const TOO_SOON = "That was not saved, because the page was still changing. Look again, and repeat it.";
const RESUMED = "The connection was lost for a while. Check that your last step was saved.";

// What a tab keeps through a reload, which under Voila starts a new Python.
const recall = (key, otherwise) => JSON.parse(sessionStorage.getItem(key)) ?? otherwise;
const keep = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

function render({ model, el }) {
  // The first attribute keeps JupyterLab's shortcuts away from keys pressed in here.
  el.innerHTML = `<div data-lm-suppress-shortcuts="true" class="callmap" tabindex="0"><div data-slot="page"></div>
    <footer><span role="status"></span><small></small><div class="record row" data-slot="record"></div></footer>
    <div class="questions" data-slot="questions" aria-live="assertive"></div><aside role="alert"></aside><audio></audio></div>`;
  const root = el.firstElementChild, find = (selector) => root.querySelector(selector);
  const view = Math.random().toString(36);
  // In a notebook, Python outlasts a reload and does the remembering, and each new dashboard starts afresh.
  const memory = document.body.dataset.voila ? `callmap ${location.pathname}${location.search}` : `callmap ${view}`;
  let waiting = [], serial = 0, started = false, closed = false, drawing = Promise.resolve();
  let map = null, nextHover = null, upload = null, tab = null, aimedBy = 0, keysOff = false, plotlyArrived;
  const plotlyReady = new Promise((resolve) => (plotlyArrived = resolve));

  const awaits = (...actions) => waiting.some((request) => actions.includes(request.do));
  const changing = () => waiting.some((request) => !PASSIVE.includes(request.do));
  const focus = () => root.focus({ preventScroll: true });
  const remember = (values) => keep(memory, { ...recall(memory, {}), ...values });

  function later(step) {
    root.ariaBusy = true;
    const mine = (drawing = drawing.then(step).catch(console.error));
    mine.then(() => mine === drawing && (root.ariaBusy = waiting.length > 0));
  }

  function say(text, problem) {
    find("footer > span").textContent = text;
    find("footer").className = problem ? "problem" : "";
  }

  // Returns whether the request was sent.
  function ask(request, buffers = []) {
    if (find("aside").textContent) return false; // there is no connection
    const fields = { reviewer: localStorage[REVIEWER] ?? "" };
    for (const field of root.querySelectorAll("[name]:not([type=radio]:not(:checked), [data-kept] *)"))
      fields[field.name] = field.type === "checkbox" ? field.checked : field.value;
    if (!PASSIVE.includes(request.do)) fields.memory = { ...recall(memory, {}), seen: recall(SEEN, []) };
    if (find("footer.problem") && (request.do === "play" || !PASSIVE.includes(request.do))) say("");
    if (NARROWING.includes(request.do)) aim([]);
    waiting.push({ serial: ++serial, do: request.do, time: Date.now() });
    root.ariaBusy = true;
    try {
      model.send({ ...fields, ...request, view, serial }, undefined, buffers);
      return true;
    } catch {
      // Jupyter closes a widget's channel when its Python ends.
      if (document.body.dataset.voila) closed = started;
      else say("Python has stopped. Run this notebook's cells again; your decisions are saved.", true);
      return false;
    }
  }

  // One hover at a time, and then only the latest, so that a sweep across the map leaves no backlog.
  function hover(call) {
    nextHover = awaits("hover") ? call : null;
    if (nextHover === null) ask({ do: "hover", call });
  }

  const callsOf = (element) => element.dataset.calls.split(",").filter(Boolean).map(Number);

  // Point the label box at some calls without waiting for Python, whose older answers then leave it alone.
  function aim(calls) {
    const target = find("[data-slot=target] [data-calls]");
    if (!target) return;
    aimedBy = serial + 1;
    target.dataset.calls = calls;
    target.textContent = calls.length === 1 ? `Call #${calls[0]}` : `${calls.length.toLocaleString("en")} selected calls`;
  }

  // After choosing or hearing calls, the user can type their label at once. It replaces any text left in the box.
  function enterBox(around) {
    const box = around?.querySelector(".labelling input");
    box?.focus({ preventScroll: true });
    box?.select();
  }

  function choose(calls, request) {
    aim(calls);
    enterBox(find(".tools"));
    return ask(request);
  }

  function act(element, fields = {}) {
    const request = { ...element.dataset, ...fields }, target = element.closest("form")?.querySelector("[data-calls]");
    if (request.do === "pick") return choose([request.call], request);
    if (request.do === "select") return choose(callsOf(element), request);
    if (request.do === "play") enterBox(element.closest(".group") ?? find(".tools"));
    if (target) request.calls = target.dataset.calls;
    if ("once" in request && changing()) return say(TOO_SOON, true);
    if (request.calls === "") return say(changing() ? TOO_SOON : "No call is selected. Click one, or drag around some.", true);
    if ("opens" in request) {
      tab = open(); // now, because browsers allow a new tab only straight after a click
      if (tab) tab.document.body.textContent = "Writing the report, with the labels as they are now…";
    }
    return ask(request);
  }

  // Drag a box on a large spectrogram. Its sides are sent as shares of the whole picture: left, right, bottom, top.
  function zoom(frame, press) {
    const { left, bottom, width, height } = frame.getBoundingClientRect(), [x0, x1, y0, y1] = JSON.parse(frame.dataset.box);
    const sides = (event) => [[press.x - left, event.x - left, width], [bottom - press.y, bottom - event.y, height]]
      .flatMap(([one, other, whole]) => [Math.max(0, Math.min(one, other) / whole), Math.min(1, Math.max(one, other) / whole)]);
    const outline = frame.appendChild(document.createElement("mark"));
    frame.setPointerCapture(press.pointerId);
    frame.onpointermove = (move) => {
      const [l, r, b, t] = sides(move);
      outline.style.inset = [1 - t, 1 - r, b, l].map((share) => `${100 * share}%`).join(" ");
    };
    frame.onpointerup = (release) => {
      const [l, r, b, t] = sides(release), across = (share) => x0 + share * (x1 - x0), up = (share) => y0 + share * (y1 - y0);
      outline.remove();
      frame.onpointermove = frame.onpointerup = null;
      if (Math.min(r - l, t - b) > 0.02) ask({ ...frame.dataset, do: "zoom", box: [across(l), across(r), up(b), up(t)] });
    };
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
      leave() {
        const [call, other] = callsOf(find("[data-slot=target] [data-calls]"));
        if (call !== undefined && other === undefined) hover(call); // the pointer has crossed others since the click
      },
      pick: (call) => choose([call], { do: "pick", call }),
      select(calls, add) {
        if (add) calls = [...new Set([...callsOf(find("[data-slot=target] [data-calls]")), ...calls])];
        choose(calls, { do: "select", calls: calls.join() });
      },
      resize: () => later(() => map?.resize()),
    });
    await map.draw(traces, extent);
  }

  function fill(name, html, answered) {
    const slot = find(`[data-slot~=${name}]`), focused = root.contains(document.activeElement) && document.activeElement;
    if (!slot || (name === "target" && answered < aimedBy)) return;
    fillSlot(slot, html, answered);
    if (name === "page") {
      for (const outside of root.querySelectorAll(".record, .questions")) outside.replaceChildren();
      const reviewer = find("[name=reviewer]");
      if (reviewer && reviewer !== focused) reviewer.value = localStorage[REVIEWER] ?? "";
      if (map && !map.element.isConnected) [map] = [null, map.remove()];
    }
    if (focused && (!focused.isConnected || focused.matches(":disabled"))) {
      keysOff = isTextBox(focused); // the rest of a word is no shortcut
      focus(); // or the keys would be the notebook's
    }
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
    later(() => {});
  }

  function receive(message, buffers) {
    if (message.view !== view) return;
    const address = (type) => URL.createObjectURL(new Blob(buffers, { type }));
    const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
    for (const [name, html] of Object.entries(message.slots ?? {})) fill(name, html, message.serial);
    if ("status" in message) say(message.status, message.problem);
    if ("sound" in message) play(address("audio/wav"), message.sound);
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
    if ("mark" in message) later(() => map?.mark(message.mark));
    if (message.reveal) later(() => map?.reveal(message.reveal));
    if (message.more) sendChunk();
    if (message.done) finish(message.serial);
  }

  // JupyterLab would cancel the event by which Enter submits a form or starts a line.
  root.addEventListener("beforeinput", (event) => event.stopPropagation(), true);
  root.addEventListener("click", (event) => {
    const element = event.target.closest(":is(button, a)[data-do]");
    if (!element) return;
    event.preventDefault();
    if (event.detail < 2 || REPEATABLE.includes(element.dataset.do)) act(element);
    if (event.detail && document.activeElement === element) focus(); // or a typed space would press it again
  });
  root.addEventListener("submit", (event) => {
    event.preventDefault();
    const form = event.target;
    if (!form.dataset.do || !act(form, Object.fromEntries(new FormData(form)))) return;
    if (form.matches(".labelling")) form.reset();
    if (form.closest(".review")) focus();
    else if (document.activeElement.type === "search") document.activeElement.select(); // ready for the next search
  });
  root.addEventListener("input", ({ target }) => {
    target.editedAfter = Infinity;
    if (target.name === "reviewer") localStorage[REVIEWER] = target.value;
    if (target.dataset.input) ask({ do: target.dataset.input });
  });
  root.addEventListener("change", ({ target }) => {
    target.editedAfter = serial;
    const action = target.closest("[data-change]")?.dataset.change;
    if (target.files?.length) {
      upload = { file: target.files[0], offset: 0 };
      sendChunk().then(() => (target.value = ""));
    } else if (action) ask({ do: action, ...(target.closest("[data-kept]") && { [target.name]: target.value }) });
  });
  root.addEventListener("focusout", ({ target, relatedTarget }) => {
    const slot = target.closest("[data-slot]");
    if (slot?.postponed && !slot.contains(relatedTarget) && document.activeElement !== target)
      setTimeout(() => slot.postponed && fill(slot.dataset.slot.split(" ")[0], ...slot.postponed));
  });
  root.addEventListener("mouseover", ({ target }) => {
    const call = target.closest("[data-hover]")?.dataset.call;
    if (call && call !== find("[name=current]").value) hover(call);
  });
  root.addEventListener("pointerdown", (press) => {
    keysOff = false;
    if (press.target.closest(".map")) focus(); // plotly swallows the press, which would leave the keys with the notebook
    if (press.target.closest("[data-box]") && !press.button) zoom(press.target.closest("[data-box]"), press);
  }, true);
  root.addEventListener("keydown", (event) => {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.name === "reviewer")) {
      keysOff = false;
      focus();
    }
    const nextGroup = event.key === "Tab" && !event.shiftKey && isTextBox(event.target) && event.target.closest(".group");
    if (nextGroup?.nextElementSibling?.matches(".group")) {
      event.preventDefault();
      nextGroup.nextElementSibling.querySelector("input").focus();
    }
    if (keysOff || isTextBox(event.target) || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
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
  const returned = () => find(".examples") && ask({ do: "poll" }); // calls may have been labelled in another tab
  addEventListener("focus", returned);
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
    removeEventListener("focus", returned);
    stopWatching();
    map?.remove();
  };
}

export default { render };
