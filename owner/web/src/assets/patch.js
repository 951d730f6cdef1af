// @ts-check
// Makes the page like a fresh copy of it by changing only what differs, so that focus, selection and open folds stay.

/**
 * What the reader is at also stays where it is on the screen.
 * @param {Element} page
 * @param {Element} fresh
 */
export function patchInPlace(page, fresh) {
  const anchor = readersPlaces().find(isOnScreen);
  const top = anchor?.getBoundingClientRect().top ?? 0;
  patch(page, fresh);
  const moved = anchor?.isConnected ? anchor.getBoundingClientRect().top - top : 0;
  if (moved === 0) return;
  // A short page could not scroll that far.
  document.body.style.minHeight = `${scrollY + moved + innerHeight}px`;
  scrollBy(0, moved);
}

/** @returns {Element[]} The elements with the focus and with the ends of the selection. */
function readersPlaces() {
  const selection = getSelection();
  const ends = selection && !selection.isCollapsed ? [selection.anchorNode, selection.focusNode] : [];
  const elements = ends.map((node) => (node instanceof Element ? node : node?.parentElement));
  return [...elements, document.activeElement].flatMap((element) => (element?.closest("main") ? [element] : []));
}

/** @param {Element} element */
function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** @param {Node} node */
function holdsTheReader(node) {
  return readersPlaces().some((place) => node.contains(place));
}

/**
 * @param {Node} node
 * @param {Node} fresh
 */
function patch(node, fresh) {
  // A form has what the reader is typing, and a button may be saying "Copied".
  if (node.isEqualNode(fresh) || ["FORM", "BUTTON"].includes(node.nodeName)) return;
  if (node instanceof Element && fresh instanceof Element) {
    patchAttributes(node, fresh);
    arrange(node, patchedChildren(node, fresh));
  } else {
    node.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {Element} element
 * @param {Element} fresh
 */
function patchAttributes(element, fresh) {
  for (const name of element.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

/**
 * Nodes with the same key are paired in order.
 * @param {Node} node
 */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/**
 * @param {Element} element
 * @param {Element} fresh
 * @returns {Node[]} The children that the element should have: its own where possible.
 */
function patchedChildren(element, fresh) {
  const unpaired = Map.groupBy(element.childNodes, keyOf);
  const children = [...fresh.childNodes].map((freshChild) => {
    const child = unpaired.get(keyOf(freshChild))?.shift();
    if (child) patch(child, freshChild);
    return child ?? freshChild;
  });
  // A call that newer ones have pushed off its list stays, at the same end, while the reader is at it.
  for (const child of [...unpaired.values()].flat()) {
    if (child instanceof Element && child.matches(".call") && holdsTheReader(child)) {
      children.splice(element.closest("#timeline") ? 0 : children.length, 0, child);
    }
  }
  return children;
}

/**
 * Moving a node would take the focus from it, so the others move around that one.
 * @param {Element} element
 * @param {Node[]} children
 */
function arrange(element, children) {
  const wanted = new Set(children);
  for (const child of [...element.childNodes]) {
    if (!wanted.has(child)) child.remove();
  }
  let next = element.firstChild;
  for (const child of children) {
    if (child === next || holdsTheReader(child)) {
      next = child.nextSibling;
    } else {
      element.insertBefore(child, next);
    }
  }
}
