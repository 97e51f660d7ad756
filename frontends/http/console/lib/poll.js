/**
 * Runs `task` now, and again `intervalMs` after each run, while the tab is visible and until
 * `signal` aborts. Runs never overlap.
 * @returns {() => void} Asks for a run as soon as may be.
 */
export function poll(signal, intervalMs, task) {
  let timer;
  let running = false;
  let wanted = false;

  async function run() {
    clearTimeout(timer);
    wanted = running;
    if (running || signal.aborted) return;
    running = true;
    try {
      await task();
    } finally {
      running = false;
      timer = setTimeout(runIfVisible, wanted ? 0 : intervalMs);
    }
  }

  function runIfVisible() {
    if (!document.hidden) run();
  }

  document.addEventListener("visibilitychange", runIfVisible, { signal });
  run();
  return run;
}
