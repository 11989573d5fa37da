// Three invented apps that keep the demo busy. Each user waits for its reply, so the traffic is bounded.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from '../core/random.ts';
import type { Budget, Measure, Objective, StallRules } from '../core/settings.ts';
import { DemoClient, type DemoMessage } from './demo-client.ts';
import { SIM_MODELS, type SimFault } from './models.ts';

const [{ name: HARE }, { name: TORTOISE }, { name: OWL }, { name: FLAKY }, { name: FLAKY_HEDGED }] =
  SIM_MODELS;
const APPS = { chat: 'support-chat', agent: 'coding-agent', search: 'docs-search' } as const;

const TIGHT: StallRules = {
  firstTokenMs: 2500,
  gapMs: 1500,
  minTokensPerSecond: 5,
  windowMs: 2000,
  totalMs: 20_000,
};
const p95 = (measure: Measure, limitMs: number): Objective => ({ measure, quantile: 'p95', limitMs });

const CHAT_BUDGET: Budget = {
  name: 'chat',
  match: {},
  stall: TIGHT,
  objectives: [p95('firstToken', 1500), p95('total', 4000)],
};

export const DEMO_BUDGETS: Budget[] = [
  { name: 'retrieval', match: { stage: 'retrieval' }, stall: {}, objectives: [p95('total', 400)] },
  {
    name: 'agent',
    match: { app: APPS.agent },
    stall: TIGHT,
    objectives: [p95('firstToken', 1200), p95('task', 4000)],
  },
  {
    ...CHAT_BUDGET,
    name: 'hedged-chat',
    match: { model: FLAKY_HEDGED },
    hedge: { after: 400, until: 'firstToken', limit: 0.25 },
  },
  CHAT_BUDGET,
];

const HALF_A_STALL_MS = 3500;
const AGENT_STEPS = 3;
/** Longer than the agent's other tasks, so that a report names it. */
export const SLOW_TOOL_MS = 8000;
/** Some 60,000 tokens, which take over a second to read without the cache. */
const MANUAL = 'Keys are rotated on the settings page. '.repeat(6200);
const MANUAL_QUESTIONS = 6;
const PAUSE_AFTER_FAILURE_MS = 250;

export function startDemoTraffic(proxyUrl: string): { stop(): Promise<void> } {
  const client = new DemoClient(proxyUrl);
  const random = seededRandom(2);
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal });
  const pauseAbout = (ms: number): Promise<void> => pause(ms * (0.5 + random()));

  // No two conversations start alike, or they could be taken for one task.
  let serial = 0;
  const opening = (text: string): DemoMessage[] => [
    { role: 'user', content: `${text} (ticket ${++serial})` },
  ];

  async function chat(model: string, fault?: SimFault): Promise<void> {
    const messages = opening('Where is my order?');
    const { id, firstTokenMs, totalMs } = await client.ask({ app: APPS.chat, model, messages, fault });
    await client.report('client', { id, firstTokenMs, totalMs });
    await pauseAbout(fault ? 50 : 600);
  }

  async function search(): Promise<void> {
    const startedAt = performance.now();
    await pauseAbout(random() < 0.1 ? 240 : 70);
    const totalMs = performance.now() - startedAt;
    await client.report('stage', { stage: 'retrieval', app: APPS.search, totalMs });
    const messages = opening('Answer from these pages: how do I rotate a key?');
    await client.ask({ app: APPS.search, model: OWL, messages });
    await pauseAbout(200);
  }

  async function agent(model: string, named: boolean): Promise<void> {
    const messages = opening('Find out why the build fails, and fix it.');
    const task = named ? `fix-build-${serial}` : undefined;
    for (let step = 1; step <= AGENT_STEPS; step++) {
      const { text } = await client.ask({ app: APPS.agent, model, messages, task });
      messages.push({ role: 'assistant', content: text }, { role: 'user', content: `Step ${step} is done.` });
      await pauseAbout(60);
    }
    await pauseAbout(model === HARE ? 100 : 800);
  }

  async function agentWithSlowTool(): Promise<void> {
    const messages = opening('Run the tests, and say what fails.');
    const prompt = { app: APPS.agent, model: OWL, messages, task: `run-tests-${serial}` };
    const { text } = await client.ask({ ...prompt, tool: 'run_tests' });
    await pause(SLOW_TOOL_MS);
    messages.push({ role: 'assistant', content: text }, { role: 'user', content: 'Two tests fail.' });
    await client.ask(prompt);
    await pauseAbout(800);
  }

  /** The time, at the start of the system prompt, is what breaks the provider's cache. */
  async function askManual(tellsTime: boolean): Promise<void> {
    const messages = opening('How do I rotate a key?');
    for (let question = 0; question < MANUAL_QUESTIONS; question++) {
      const content = tellsTime ? `It is ${new Date().toISOString()}. ${MANUAL}` : MANUAL;
      const prompt = { app: APPS.search, model: OWL };
      const { text } = await client.ask({ ...prompt, messages: [{ role: 'system', content }, ...messages] });
      messages.push({ role: 'assistant', content: text }, { role: 'user', content: 'And then?' });
      await pauseAbout(400);
    }
  }

  async function user(startMs: number, steps: (() => Promise<void>)[]): Promise<void> {
    await pause(startMs);
    for (;;) {
      // A failed call is part of the show, and the proxy has recorded it. The pause ends the loop on `stop`.
      for (const step of steps) await step().catch(() => pause(PAUSE_AFTER_FAILURE_MS));
    }
  }

  const users = Promise.allSettled([
    // Two unlucky users, half a stall apart, so that one of them is nearly always stalled.
    user(0, [() => chat(HARE, 'gap'), () => chat(OWL, 'overloaded'), () => chat(OWL, 'first_token')]),
    user(HALF_A_STALL_MS, [() => chat(HARE, 'trickle'), () => chat(TORTOISE, 'cut'), () => chat(OWL, 'gap')]),
    ...[HARE, HARE, TORTOISE].map((model, index) => user(index * 300, [() => chat(model)])),
    ...[FLAKY, FLAKY_HEDGED].flatMap((model) =>
      [0, 200, 400].map((startMs) => user(startMs, [() => chat(model)])),
    ),
    user(0, [agentWithSlowTool]),
    ...[false, true].map((tellsTime) => user(0, [() => askManual(tellsTime)])),
    ...[0, 700].map((startMs) => user(startMs, [search])),
    ...[HARE, TORTOISE, HARE, TORTOISE, HARE].map((model, index) =>
      user(index * 250, [() => agent(model, true), () => agent(model, false)]),
    ),
  ]);

  return {
    async stop() {
      stopping.abort();
      await client.close();
      await users;
    },
  };
}
