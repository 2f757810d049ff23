// Keeps the keyboard's place. When the focused element is removed or hidden, as a filter's chip is
// by Enter, the focus goes to the nearest link or button and not back to the top of the page.

export function keepFocus() {
  /** The element that last had the focus, then its ancestors. @type {Element[]} */
  let path = [];
  addEventListener("focusin", (event) => {
    path = event.composedPath().filter((target) => target instanceof Element);
  });
  const restore = () => {
    const isLost = [document.body, path[0]].includes(document.activeElement ?? document.body);
    // A frame must not take the focus from the page around it.
    if (!path.length || !isLost || !document.hasFocus() || path[0].checkVisibility()) return;
    for (const ancestor of path.filter(({ isConnected }) => isConnected)) {
      const controls = /** @type {NodeListOf<HTMLElement>} */ (
        ancestor.querySelectorAll("a[href], button")
      );
      const next = [...controls].find((control) => control.checkVisibility());
      if (next) return next.focus({ preventScroll: true });
    }
  };
  const changes = { subtree: true, childList: true, attributeFilter: ["hidden"] };
  new MutationObserver(restore).observe(document.body, changes);
}
