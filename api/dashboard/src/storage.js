// The browser's storage. A frame may be denied it, and then nothing is remembered.

/** @param {"localStorage" | "sessionStorage"} area */
function storage(area) {
  return {
    /** @param {string} name */
    get(name) {
      try {
        return window[area].getItem(name);
      } catch {
        return null;
      }
    },
    /**
     * @param {string} name
     * @param {string | null} value null or "" removes it
     */
    set(name, value) {
      try {
        if (value) window[area].setItem(name, value);
        else window[area].removeItem(name);
      } catch {
        // Denied, or full.
      }
    },
  };
}

export const browserStorage = storage("localStorage");
export const tabStorage = storage("sessionStorage");
