import { h, patch } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { errorState, loadingState } from "./blocks.js";

const INTERVAL_MS = 2000;

/**
 * A part of a page that keeps itself up to date: it shows `render` of what `load` gives. While the
 * broker is away it keeps what it has, under the shell's banner.
 * @template T
 * @param {{signal: AbortSignal, load: () => Promise<T>, render: (data: T) => unknown,
 *   intervalMs?: number}} source
 * @returns {{element: HTMLElement, reload: () => void, redraw: () => void}}
 */
export function live({ signal, load, render, intervalMs = INTERVAL_MS }) {
  const element = h("div.stack", loadingState());
  let data;
  const redraw = () => data && patch(element, render(data));
  const reload = poll(signal, intervalMs, async () => {
    try {
      data = await load();
    } catch (error) {
      if (signal.aborted || (data && error.status === 0)) return;
      data = undefined;
      patch(element, errorState(error));
    }
    redraw();
  });
  return { element, reload, redraw };
}
