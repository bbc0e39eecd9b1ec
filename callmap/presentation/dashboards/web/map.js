// The explorer's map, drawn with plotly.

const PLOT_OPTIONS = { scrollZoom: true, displaylogo: false, displayModeBar: true, doubleClick: false };
const CAMERA = { eye: { x: 1.45, y: 1.45, z: 0.9 }, center: { x: 0, y: 0, z: 0 } };
const POINTER = {
  ax: 36, ay: -44, arrowwidth: 2, arrowhead: 2, arrowcolor: "#101828",
  bgcolor: "#101828", bordercolor: "#fff", borderpad: 3, font: { color: "#fff" },
};
const CLICK_PIXELS = 5;
const REACH_PIXELS = 20; // as far as plotly looks for a point to hover over

// `extent` has the whole map's [low, high] on each axis, so that no point moves when a filter hides others.
function layoutOf(extent) {
  const flat = extent.length === 2, bare = { showticklabels: false, zeroline: false, showspikes: false, showgrid: !flat };
  const title = (n) => ({ text: `UMAP ${n}`, standoff: 2, font: { size: 11 } });
  const axis = (n) => ({ ...bare, title: title(n), autorangeoptions: { minallowed: extent[n - 1][0], maxallowed: extent[n - 1][1] } });
  const axes = { xaxis: axis(1), yaxis: axis(2) };
  const shared = { showlegend: false, hovermode: "closest", uirevision: flat ? "2D" : "3D", font: { color: "#667085" } };
  if (flat) return { ...shared, ...axes, dragmode: "lasso", selectionrevision: Math.random(), margin: { l: 22, r: 4, t: 24, b: 22 } };
  const scene = { ...axes, zaxis: axis(3), aspectmode: "cube", camera: structuredClone(CAMERA) };
  return { ...shared, scene, margin: { l: 0, r: 0, t: 0, b: 0 } };
}

// `on` has the functions hover(call), leave(), pick(call), select(calls, add) and resize().
function callMap(element, on) {
  let flat = true, hovered = null, marked = null, listening = false, released = Promise.resolve();
  const size = () => ({ width: element.clientWidth, height: element.clientHeight });
  const probe = document.createElement("canvas").getContext("webgl"), hasWebGL = Boolean(probe);
  probe?.getExtension("WEBGL_lose_context")?.loseContext(); // a browser allows only a few at a time

  function pointer() {
    if (!marked) return [];
    const [x, y, z] = marked[flat ? 2 : 3];
    return [{ ...POINTER, x, y, z, text: `#${marked.call}` }];
  }

  function listen() {
    element.on("plotly_hover", ({ points }) => {
      if (hovered !== points[0].customdata) on.hover((hovered = points[0].customdata));
    });
    element.on("plotly_unhover", () => (hovered = null));
    element.addEventListener("pointerdown", follow, true);
    element.addEventListener("pointerleave", ({ buttons }) => flat && !buttons && on.leave());
    new ResizeObserver(on.resize).observe(element);
  }

  // Each call on the 2D map, with its place in the window.
  function places() {
    const box = element.querySelector(".nsewdrag").getBoundingClientRect(), { xaxis, yaxis } = element.layout;
    const share = (value, { range: [low, high] }) => (value - low) / (high - low);
    return element.data.flatMap(({ x, y, customdata = [] }) => customdata.map((call, i) =>
      ({ call, x: box.left + box.width * share(x[i], xaxis), y: box.bottom - box.height * share(y[i], yaxis) })));
  }

  // Plotly draws the lasso, but does not choose its calls: it names them late, and misses the moves that a busy
  // browser merges into one event, which cuts the lasso's corners.
  function follow(press) {
    if (press.button || (flat && !press.target.matches(".nsewdrag"))) return;
    const outline = new Path2D(), following = new AbortController(), options = { capture: true, signal: following.signal };
    const from = ({ x, y }) => Math.hypot(x - press.x, y - press.y);
    let still = true;
    outline.moveTo(press.x, press.y);
    addEventListener("pointermove", (move) => {
      for (const step of [...(move.getCoalescedEvents?.() ?? []), move]) {
        outline.lineTo(step.x, step.y);
        still &&= from(step) < CLICK_PIXELS;
      }
    }, options);
    released = new Promise((resolve) => following.signal.addEventListener("abort", () => setTimeout(resolve)));
    addEventListener("pointercancel", () => following.abort(), options);
    addEventListener("pointerup", () => {
      following.abort();
      if (still) {
        const near = flat ? places().filter((place) => from(place) < REACH_PIXELS) : [];
        const call = flat ? near.sort((one, other) => from(one) - from(other))[0]?.call : hovered;
        if (Number.isInteger(call)) on.pick(call);
      } else if (flat && element.layout.dragmode === "lasso") {
        const canvas = document.createElement("canvas").getContext("2d");
        on.select(places().filter(({ x, y }) => canvas.isPointInPath(outline, x, y)).map(({ call }) => call), press.shiftKey);
      }
    }, options);
  }

  return {
    async draw(traces, extent) {
      await released; // the points stay where they are while the user drags among them
      flat = extent.length === 2;
      if (flat && !hasWebGL) for (const trace of traces) trace.type = "scatter"; // slower, but it draws anywhere
      const layout = { ...layoutOf(extent), ...size() };
      const buttons = flat ? ["lasso2d", "pan2d", "autoScale2d"] : ["resetCameraDefault3d"];
      (layout.scene ?? layout).annotations = pointer();
      await Plotly.react(element, traces, layout, { ...PLOT_OPTIONS, modeBarButtons: [buttons] });
      element.dataset.dimensions = extent.length;
      if (!listening) listen();
      listening = true;
    },

    async resize() {
      await released;
      const { width, height } = size();
      if (width && (width !== element.layout.width || height !== element.layout.height)) await Plotly.relayout(element, size());
    },

    async mark(call) {
      await released;
      if (marked?.call === call?.call) return;
      marked = call;
      return Plotly.relayout(element, { [flat ? "annotations" : "scene.annotations"]: pointer() });
    },

    // Zoom out if any of these places on the 2D map is out of view.
    reveal(places) {
      if (!flat) return Plotly.relayout(element, { "scene.camera": structuredClone(CAMERA) });
      const within = (value, axis) => axis.range[0] < value && value < axis.range[1];
      const shown = places.every(([x, y]) => within(x, element.layout.xaxis) && within(y, element.layout.yaxis));
      if (!shown) return Plotly.relayout(element, { "xaxis.autorange": true, "yaxis.autorange": true });
    },

    element,
    remove: () => Plotly.purge(element),
  };
}
