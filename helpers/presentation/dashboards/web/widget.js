// The browser's half of a dashboard. It knows no page: attributes in the HTML say what to ask Python for.
//   data-do: on a click or submit    data-change: when a field changes    data-key: a key that clicks it
//   data-hover: show this call       data-once: only one at a time        data-slot: where an answer goes

const CHUNK_BYTES = 4e6; // Jupyter refuses messages over 10 MB
const REVIEWER = "callmap-reviewer";
const PLOT_OPTIONS = { scrollZoom: true, displaylogo: false, displayModeBar: true, doubleClick: false };

function layoutOf(flat) {
  const bare = { showticklabels: false, zeroline: false, showspikes: false };
  const axis = (n) => ({ ...bare, showgrid: !flat, title: { text: `UMAP ${n}`, standoff: 2, font: { size: 11 } } });
  const axes = { xaxis: axis(1), yaxis: axis(2) };
  const shared = { showlegend: false, hovermode: "closest", uirevision: flat ? "2D" : "3D", font: { color: "#667085" } };
  return flat
    ? { ...shared, ...axes, dragmode: "lasso", selectionrevision: Math.random(), margin: { l: 22, r: 4, t: 24, b: 22 } }
    : { ...shared, scene: { ...axes, zaxis: axis(3), aspectmode: "cube", camera: { eye: { x: 1.45, y: 1.45, z: 0.9 } } }, margin: { l: 0, r: 0, t: 0, b: 0 } };
}

function render({ model, el }) {
  // The first attribute keeps JupyterLab's shortcuts away from keys pressed in here.
  el.innerHTML = `<div data-lm-suppress-shortcuts="true" class="callmap" tabindex="0">
    <div data-slot="page"></div><footer role="status"><span></span><small></small></footer><audio></audio></div>`;
  const root = el.firstElementChild, find = (selector) => root.querySelector(selector);
  const view = Math.random().toString(36), waiting = [];
  let plot, flat = true, drawing = Promise.resolve(), hovered = null, nextHover = null, marked = null, upload = null;
  let plotlyArrived;
  const plotlyReady = new Promise((resolve) => (plotlyArrived = resolve));

  function ask(request, buffers = []) {
    const fields = {};
    for (const field of root.querySelectorAll("[name]:not([type=radio]:not(:checked))"))
      fields[field.name] = field.type === "checkbox" ? field.checked : field.value;
    waiting.push(request.do);
    root.ariaBusy = true;
    model.send({ ...fields, ...request, view }, undefined, buffers);
  }

  // One hover at a time, and then only the latest, so that a sweep across the map leaves no backlog.
  function hover(call) {
    nextHover = waiting.includes("hover") ? call : null;
    if (nextHover === null) ask({ do: "hover", call });
  }

  function act(element) {
    if ("once" in element.dataset && waiting.includes(element.dataset.do)) return;
    ask({ ...element.dataset });
  }

  async function sendChunk() {
    const { file, offset } = upload;
    const chunk = await file.slice(offset, (upload.offset += CHUNK_BYTES)).arrayBuffer();
    ask({ do: "upload", name: file.name, size: file.size, offset }, [chunk]);
  }

  function pointer() {
    if (!marked) return [];
    const [x, y, z] = marked[flat ? 2 : 3];
    return [{ x, y, z, text: `#${marked.call}`, ax: 24, ay: -28, arrowwidth: 1.5, arrowcolor: "#101828", bgcolor: "#fff" }];
  }

  async function draw(traces, dimensions) {
    await plotlyReady;
    const map = find(".map");
    if (!map) return;
    flat = dimensions === 2;
    const layout = layoutOf(flat), buttons = flat ? ["lasso2d", "pan2d", "autoScale2d"] : ["resetCameraDefault3d"];
    (layout.scene ?? layout).annotations = pointer();
    await Plotly.react(map, traces, layout, { ...PLOT_OPTIONS, modeBarButtons: [buttons] });
    map.dataset.dimensions = dimensions;
    if (map === plot) return;
    plot = map;
    map.on("plotly_hover", ({ points }) => hovered !== points[0].customdata && hover((hovered = points[0].customdata)));
    map.on("plotly_unhover", () => (hovered = null));
    map.on("plotly_click", ({ points }) => flat && ask({ do: "pick", call: points[0].customdata }));
    map.on("plotly_selected", (lasso) => {
      if (lasso?.lassoPoints) ask({ do: "select", calls: lasso.points.map((point) => point.customdata) });
    });
    // In 3D, plotly misses quick clicks and repeats slow ones.
    let pressed;
    map.addEventListener("pointerdown", (event) => (pressed = event), true);
    map.addEventListener("pointerup", ({ x, y }) => {
      const still = pressed && Math.hypot(x - pressed.x, y - pressed.y) < 5;
      if (!flat && still && hovered !== null) ask({ do: "pick", call: hovered });
    }, true);
    new ResizeObserver(() => map.offsetParent && Plotly.Plots.resize(map)).observe(map);
  }

  function fill(name, html) {
    const focused = root.contains(document.activeElement) && document.activeElement;
    if (name === "page") {
      if (plot) Plotly.purge(plot);
      plot = marked = null;
    }
    const slot = find(`[data-slot~=${name}]`);
    if (slot) slot.innerHTML = html;
    if (name === "page" && find("[name=reviewer]")) find("[name=reviewer]").value = localStorage[REVIEWER] ?? "";
    if (focused && !focused.isConnected) root.focus({ preventScroll: true });
  }

  function receive(message, buffers) {
    if (message.view !== view) return;
    const address = (type) => URL.createObjectURL(new Blob(buffers, { type }));
    const later = (step) => (drawing = drawing.then(step).catch(console.error));
    for (const [name, html] of Object.entries(message.slots ?? {})) fill(name, html);
    if ("status" in message) {
      find("footer span").textContent = message.status;
      find("footer").className = message.problem ? "problem" : "";
    }
    if ("sound" in message) {
      const audio = find("audio");
      URL.revokeObjectURL(audio.src);
      audio.src = address("audio/wav");
      audio.play().catch(() => {}); // the next call may cut this one short
      find("footer small").textContent = message.sound && `Played ${message.sound}.`;
    }
    if (message.download) Object.assign(document.createElement("a"), { href: address(), download: message.download }).click();
    if (message.plotly) document.head.append(Object.assign(document.createElement("script"), { src: address("text/javascript;charset=utf-8"), onload: plotlyArrived }));
    if (message.traces) later(() => draw(message.traces, message.dimensions));
    if (message.mark) {
      marked = message.mark;
      later(() => plot && Plotly.relayout(plot, { [flat ? "annotations" : "scene.annotations"]: pointer() }));
    }
    if (message.more) sendChunk();
    if (message.done) {
      waiting.splice(waiting.indexOf(message.done), 1);
      if (message.done === "hover" && nextHover !== null) hover(nextHover);
      later(() => (root.ariaBusy = waiting.length > 0));
    }
  }

  root.addEventListener("click", ({ target }) => target.closest("button[data-do]") && act(target.closest("button")));
  root.addEventListener("submit", (event) => (event.preventDefault(), act(event.target)));
  root.addEventListener("change", ({ target }) => {
    if (target.name === "reviewer") localStorage[REVIEWER] = target.value;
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
  root.addEventListener("pointerdown", ({ target }) => target.closest(".map") && root.focus({ preventScroll: true }), true);
  root.addEventListener("keydown", (event) => {
    const typing = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
    if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    find(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
  });

  model.on("msg:custom", receive);
  if (window.Plotly) plotlyArrived();
  else ask({ do: "plotly" });
  ask({ do: "start" });
  if (document.body.dataset.voila) new ResizeObserver(() => document.activeElement === document.body && root.focus()).observe(root);
  return () => {
    model.off("msg:custom", receive);
    if (plot) Plotly.purge(plot);
  };
}

export default { render };
