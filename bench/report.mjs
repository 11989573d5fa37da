// Times `tailspan report` on made-up logs. Alone: node bench/report.mjs [RECORDS]
import { spawnSync } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, rmSync, statSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { roundTenth } from '../dist/core/format.js';
import { seededRandom } from '../dist/core/random.js';

const BIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const START = Date.parse('2026-07-01T00:00:00Z');
const BATCH = 5000;

/** Loaded into the command's process, which alone knows its own peak. */
const PRINT_PEAK = `data:text/javascript,process.on('exit', () => console.error(process.resourceUsage().maxRSS))`;

/** Every field filled, a task id for each request as the proxy gives them, and a third in five-call tasks. */
function record(index, random) {
  const model = `model-${Math.floor(random() * 6)}`;
  const firstTokenMs = roundTenth(200 / (0.1 + random()));
  const outputTokens = 20 + Math.floor(random() * 400);
  const totalMs = roundTenth(firstTokenMs + outputTokens * (15 + 10 * random()));
  const failed = random() < 0.01;
  const task = index % 15 < 5 ? index - (index % 15) : index;
  return {
    v: 1,
    type: 'request',
    id: index.toString(36).padStart(26, '0'),
    at: new Date(START + index * 100 - Math.round(totalMs)).toISOString(),
    traceId: index.toString(16).padStart(32, '0'),
    upstream: 'default',
    method: 'POST',
    path: '/v1/chat/completions',
    api: 'openai.chat',
    model,
    responseModel: `${model}-2026`,
    app: `app-${index % 4}`,
    task: task.toString(36).padStart(26, '_'),
    taskSource: 'inferred',
    budget: 'default',
    stream: true,
    status: 200,
    outcome: failed ? 'truncated' : 'ok',
    error: null,
    finishReason: 'stop',
    inFlight: 1 + Math.floor(random() * 50),
    queueMs: 0,
    connectMs: random() < 0.05 ? 31.5 : null,
    headersMs: roundTenth(firstTokenMs / 2),
    firstTokenMs,
    firstContentMs: firstTokenMs,
    lastTokenMs: totalMs,
    flushMs: failed ? null : totalMs,
    totalMs,
    maxGapMs: roundTenth(30 + random() * 200),
    maxGapAtMs: firstTokenMs,
    clientBlockedMs: 0,
    loopLagMs: 0,
    inputTokens: Math.floor(random() * 8000),
    outputTokens,
    reasoningTokens: null,
    cachedTokens: random() < 0.5 ? 0 : 1024,
    tokenSource: 'reported',
    tokensPerSecond: roundTenth((1000 * outputTokens) / (totalMs - firstTokenMs)),
    stalls: [],
  };
}

function writeLog(path, records) {
  const random = seededRandom(1);
  const file = openSync(path, 'w');
  for (let done = 0; done < records; done += BATCH) {
    const length = Math.min(BATCH, records - done);
    writeSync(
      file,
      Array.from({ length }, (_, at) => `${JSON.stringify(record(done + at, random))}\n`).join(''),
    );
  }
  closeSync(file);
}

/** Wall time and peak resident memory of the whole command, findings included. */
export function measureReport(records) {
  const dir = mkdtempSync(join(tmpdir(), 'tailspan-bench-'));
  try {
    const log = join(dir, 'requests.jsonl');
    writeLog(log, records);
    const startedAt = performance.now();
    const run = spawnSync(process.execPath, ['--import', PRINT_PEAK, BIN, 'report', log, '--json'], {
      encoding: 'utf8',
    });
    const seconds = (performance.now() - startedAt) / 1000;
    if (run.status !== 0 || JSON.parse(run.stdout).requests !== records) {
      throw new Error(`The report failed: ${run.stderr}`);
    }
    return {
      records,
      logMB: Math.round(statSync(log).size / 1e6),
      seconds: Number(seconds.toFixed(2)),
      peakMB: Math.round((Number(run.stderr) * 1024) / 1e6),
    };
  } finally {
    rmSync(dir, { recursive: true });
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const records = Number(process.argv[2] ?? 1_000_000);
  console.table([measureReport(Math.ceil(records / 10)), measureReport(records)]);
}
