// Test files share a process, so each leaves it as it found it.
import { afterAll, vi } from 'vitest';
import { cleanUp } from './processes.ts';

afterAll(async () => {
  try {
    await cleanUp();
  } finally {
    vi.restoreAllMocks();
    vi.unstubAllEnvs();
    vi.useRealTimers();
  }
});
