// The explorer's map, drawn with plotly.

const PLOT_OPTIONS = { scrollZoom: true, displaylogo: false, displayModeBar: true, doubleClick: false };
const CAMERA = { eye: { x: 1.45, y: 1.45, z: 0.9 }, center: { x: 0, y: 0, z: 0 } };
const POINTER = {
  ax: 36, ay: -44, arrowwidth: 2, arrowhead: 2, arrowcolor: "#101828",
  bgcolor: "#101828", bordercolor: "#fff", borderpad: 3, font: { color: "#fff" },
};
const CLICK_PIXELS = 5;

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

// `on` has the functions hover(call), pick(call), dragged() and select(calls, add).
function callMap(element, on) {
  let flat = true, hovered = null, marked = null, pressed = null, lassoing = false, listening = false;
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
    element.on("plotly_click", ({ points }) => flat && on.pick(points[0].customdata));
    element.on("plotly_selecting", () => (lassoing = true));
    element.on("plotly_selected", (lasso) => {
      if (lasso?.lassoPoints) on.select(lasso.points.flatMap((point) => point.customdata ?? []), pressed.shiftKey);
    });
    element.addEventListener("pointerdown", (press) => {
      pressed = press;
      lassoing = false;
      addEventListener("pointerup", released, { capture: true, once: true });
    }, true);
    new ResizeObserver(() => element.offsetParent && Plotly.Plots.resize(element)).observe(element);
  }

  function released({ x, y }) {
    const still = Math.hypot(x - pressed.x, y - pressed.y) < CLICK_PIXELS;
    if (!flat && still && hovered !== null) on.pick(hovered); // in 3D, plotly misses quick clicks and repeats slow ones
    if (lassoing) on.dragged();
  }

  return {
    async draw(traces, extent) {
      flat = extent.length === 2;
      if (flat && !hasWebGL) for (const trace of traces) trace.type = "scatter"; // slower, but it draws anywhere
      const layout = layoutOf(extent), buttons = flat ? ["lasso2d", "pan2d", "autoScale2d"] : ["resetCameraDefault3d"];
      (layout.scene ?? layout).annotations = pointer();
      await Plotly.react(element, traces, layout, { ...PLOT_OPTIONS, modeBarButtons: [buttons] });
      element.dataset.dimensions = extent.length;
      if (!listening) listen();
      listening = true;
    },

    mark(call) {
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

    remove: () => Plotly.purge(element),
  };
}
