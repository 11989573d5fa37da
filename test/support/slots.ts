/** The result runs `work` once a slot is free, first come first served. */
export function limitConcurrency(slots) {
  const waiting = [];
  let free = slots;
  return async (work) => {
    if (free > 0) free--;
    else await new Promise((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else free++;
    }
  };
}
