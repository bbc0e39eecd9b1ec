// Putting Python's HTML in the page without disturbing the user. An element that is in both the old HTML and the new
// stays in place, so it keeps its focus, its caret, its text and its scroll position.

const isTextBox = (node) => node?.matches?.("textarea, input:not([type=checkbox], [type=radio], [type=file])");

// A button's key includes what it would do, so a press that began on one action cannot end on another.
function keyOf(node) {
  if (!node.dataset) return node.nodeName;
  const { id, slot, do: action, call, action: target } = node.dataset;
  return id ?? slot ?? [node.nodeName, node.name, node.classList[0], action, call, target].join();
}

// `serial` numbers the request that this answers. A field that the user has changed since then is theirs.
function update(old, fresh, serial) {
  if (!old.dataset) return old.nodeValue === fresh.nodeValue || (old.nodeValue = fresh.nodeValue);
  if (old.dataset.slot && !fresh.hasChildNodes()) return; // a slot that is filled separately
  const { value, checked } = old, wanted = { value: fresh.value, checked: fresh.checked };
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const given = fresh.matches("select, textarea, input[value]");
  updateChildren(old, fresh, serial);
  if (!given) return;
  const state = serial <= old.editedAfter ? { value, checked } : wanted;
  for (const name in state) if (old[name] !== state[name]) old[name] = state[name];
}

function updateChildren(parent, fresh, serial) {
  let next = parent.firstChild;
  const removeUpTo = (end) => {
    while (next !== end) [next] = [next.nextSibling, next.remove()];
  };
  const nodes = [...fresh.childNodes];
  for (const [place, node] of nodes.entries()) {
    // The search stops at the focus while that is still to come, since moving an element takes the focus from it.
    const awaited = (old) => old.contains(document.activeElement) && nodes.slice(place).some((one) => keyOf(one) === keyOf(old));
    let old = next;
    while (old && keyOf(old) !== keyOf(node) && !awaited(old)) old = old.nextSibling;
    if (old && keyOf(old) === keyOf(node)) {
      removeUpTo(old);
      next = old.nextSibling;
      update(old, node, serial);
    } else parent.insertBefore(node, next);
  }
  removeUpTo(null);
}

// HTML that would take away the box being typed in waits until the user has left the slot.
function fillSlot(slot, html, serial) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  const box = document.activeElement, idOf = (field) => `${field.name} ${field.closest("[data-id]")?.dataset.id}`;
  const typing = slot.contains(box) && isTextBox(box) && slot.dataset.slot !== "page";
  slot.postponed = null;
  if (typing && ![...fresh.querySelectorAll("[name]")].some((field) => idOf(field) === idOf(box))) slot.postponed = [html, serial];
  else updateChildren(slot, fresh, serial);
}
