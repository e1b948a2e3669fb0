// Updates a page in place. Whatever has not changed is left alone, with the reader's focus, selection and typing.

const asServed = new WeakMap(); // a copy of each node from before a reader or a plot changed it

// Call this for an element before anything changes it.
export function remember(node, copy = node.cloneNode(true)) {
  asServed.set(node, copy);
  node.childNodes.forEach((child, index) => remember(child, copy.childNodes[index]));
}

// Gives an element the content of its fresh copy.
export function patch(shown, fresh) {
  const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
  const spare = new Set(old.filter((node) => asServed.has(node)));
  const take = (test) => {
    for (const node of spare) if (test(node)) return spare.delete(node) && node;
  };
  const unchanged = wanted.map((node) => take((one) => asServed.get(one).isEqualNode(node)));
  const nodes = wanted.map((node, index) => {
    if (unchanged[index]) return unchanged[index];
    const earlier = take((one) => (node.id || one === old[index]) && isSameContainer(one, node));
    if (earlier) {
      patch(earlier, node);
      return earlier;
    }
    const added = document.importNode(node, true);
    remember(added, node);
    return added;
  });
  arrange(shown, nodes);
  asServed.set(shown, fresh);
}

// A figure is replaced whole, so that its plot is drawn again.
function isSameContainer(shown, fresh) {
  if (fresh.nodeType !== Node.ELEMENT_NODE || fresh.localName === "figure") return false;
  return shown.id === fresh.id && asServed.get(shown).cloneNode().isEqualNode(fresh.cloneNode());
}

// A node that is moved loses the focus and the selection, so the others are moved around those that hold either.
function arrange(parent, nodes) {
  const { anchorNode, focusNode } = getSelection();
  const isInUse = (node) => [anchorNode, focusNode, document.activeElement].some((one) => node.contains(one));
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node.parentNode === parent && isInUse(node)) {
      while (next !== node) {
        next = next.nextSibling;
        next.previousSibling.remove();
      }
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}
