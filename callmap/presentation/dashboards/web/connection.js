// Noticing that Python is out of reach, and getting back to it.

const POLL_MS = 2000;
const SILENCE_MS = 20000;
const POLLS_BEFORE_RELOAD = 5;
const TROUBLE = {
  unreachable: "The connection to callmap is lost, so nothing can be saved. This page goes on by itself when it is back. "
    + "If callmap was stopped or restarted, open the new address that it printed.",
  refused: "callmap has been restarted. Open the new address that it printed. Your decisions are saved.",
};

// Only a page of its own can ask the server. In a notebook, JupyterLab looks after the connection.
async function kernelState() {
  if (!document.body.dataset.voila) return "unknown";
  const { baseUrl, kernelId } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
  try {
    const options = { cache: "no-store", signal: AbortSignal.timeout(SILENCE_MS) };
    const response = await fetch(`${baseUrl}api/kernels/${kernelId}?no_track_activity=1`, options);
    if (response.ok) return (await response.json()).execution_state;
    return { 401: "refused", 403: "refused", 404: "gone" }[response.status] ?? "unreachable";
  } catch {
    return "unreachable";
  }
}

// `page` has the functions closed(), overdue(), canReload(), ping(), warn(text), resume() and reload().
// Returns a function that stops the watch.
function watchConnection(page) {
  let timer, lost = false, ignored = 0, gone = 0, stopped = false;

  async function check() {
    const state = await kernelState();
    if (stopped) return;
    // A server that is stopping ends its kernels first, and a reload would then find nothing.
    gone = state === "gone" || (page.closed() && !(state in TROUBLE)) ? gone + 1 : 0;
    if (gone > 1) return page.reload();
    page.warn(TROUBLE[state] ?? "");
    if (state in TROUBLE) lost = true;
    else if (lost) {
      lost = false;
      page.resume();
    } else if (page.overdue()) {
      // Python answers in order, so an answer to this shows that the earlier requests were lost.
      page.ping();
      ignored = state === "busy" || state === "unknown" ? 0 : ignored + 1;
      if (ignored >= POLLS_BEFORE_RELOAD && page.canReload()) return page.reload();
    } else ignored = 0;
    timer = setTimeout(check, POLL_MS);
  }

  function stop() {
    stopped = true;
    clearTimeout(timer);
  }

  timer = setTimeout(check, POLL_MS);
  if (document.body.dataset.voila) addEventListener("beforeunload", stop); // Voila ends the kernel then
  return stop;
}
