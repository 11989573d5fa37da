import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// No test needs the machine's own roots, and Node 20 parses them at every start, which then takes five times as long.
delete process.env.NODE_EXTRA_CA_CERTS;

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    maxWorkers: Math.max(2, availableParallelism() - 1),
    // Loading the source takes longer than most files' tests, so the files of one worker share it.
    isolate: false,
    setupFiles: ['test/support/after-each-file.ts'],
    // Generous, since no test measures speed: a timeout only ends a hang.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 20 } },
  },
});
