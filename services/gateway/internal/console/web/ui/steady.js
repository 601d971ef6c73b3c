// A button that never acts when it has just appeared or moved, since the click was then meant for something else.

import { useLayoutEffect, useRef, useState } from "../lib/hooks.js";
import { h } from "./dom.js";
import { tell } from "./toasts.js";

// Longer than a double click, and than it takes to see a change and hold a click back.
const settleTime = 700;
const lookEvery = 100;

/** @param {Element} element */
function placeOf(element) {
  const { x, y } = element.getBoundingClientRect();
  return { x, y, onPage: y + scrollY, pageHeight: document.documentElement.scrollHeight };
}

/**
 * Scrolling is the person's own doing, unless the page scrolled because it shrank.
 * @param {ReturnType<typeof placeOf>} before
 * @param {ReturnType<typeof placeOf>} now
 */
function hasMoved(before, now) {
  const differ = (/** @type {keyof typeof now} */ measure) => Math.abs(before[measure] - now[measure]) > 2;
  return differ("x") || (differ("y") && (differ("onPage") || differ("pageHeight")));
}

/**
 * Give it a key that names what it does, so that a different action is a new button.
 * Without `act` it submits its form. While the promise of `act` is pending, it does nothing more.
 * @param {{kind?: string, act?: () => Promise<unknown>, busy?: boolean, children?: Child}} props
 */
export function SteadyButton({ kind = "", act, busy = false, children }) {
  const button = useRef(/** @type {HTMLElement | null} */ (null));
  const seen = useRef({ appeared: performance.now(), moved: performance.now(), place: /** @type {ReturnType<typeof placeOf> | null} */ (null), acting: false }).current;
  const [ready, setReady] = useState(false);

  function isSteady() {
    const place = button.current && placeOf(button.current);
    if (place && seen.place && hasMoved(seen.place, place)) seen.moved = performance.now();
    seen.place = place;
    return performance.now() - seen.moved > settleTime;
  }
  useLayoutEffect(() => {
    const timer = setInterval(() => setReady(isSteady() && !seen.acting), lookEvery);
    return () => clearInterval(timer);
  }, []);

  /** @param {MouseEvent} event */
  function onClick(event) {
    // The focus moves with the button, so a key cannot hit the wrong one.
    const byKey = event.detail === 0 && document.activeElement === button.current;
    const steady = byKey ? performance.now() - seen.appeared > settleTime : isSteady();
    const repeated = event.detail > 1 || seen.acting || busy;
    if (repeated || !steady) {
      event.preventDefault();
      if (!repeated) tell("That button had only just appeared or moved, so it did nothing. Look, and press it again.");
    } else if (act) {
      seen.acting = true;
      setReady(false);
      act().finally(() => { seen.acting = false; });
    }
  }
  return h(`button.steady.${kind}`, { ref: button, type: act ? "button" : "submit", "aria-disabled": !ready || busy, onClick }, children);
}
