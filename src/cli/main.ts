#!/usr/bin/env node
import { Command, CommanderError, Option } from 'commander';
import { withoutDatabaseUrls } from '../core/database-url.ts';
import { EXIT, UserError } from '../core/errors.ts';
import { DESCRIPTION, VERSION } from '../core/version.ts';

const program = new Command('tailspan')
  .description(DESCRIPTION)
  .version(VERSION)
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(withoutDatabaseUrls(text)) })
  .showHelpAfterError('Add --help to see the usage.')
  .addHelpText('after', '\nExample:\n  tailspan serve --upstream https://api.openai.com/v1');

function command(usage: string, description: string, example: string): Command {
  return program
    .command(usage)
    .description(description)
    .addHelpText('after', `\nExample:\n  tailspan ${example}`);
}

const WRITE_DATABASE = ['--database <url>', 'also keep records in this PostgreSQL database'] as const;
const READ_DATABASE = ['--database <url>', 'read this PostgreSQL database when no path is given'] as const;

function withPorts(proxy: Command): Command {
  return proxy
    .option('--listen <host:port>', 'address of the proxy (default: 127.0.0.1:4080)')
    .option('--admin <host:port>', 'address of the metrics, probes and live page (default: 127.0.0.1:9464)')
    .option('--log-dir <dir>', 'folder of the request log (default: .tailspan)')
    .option('--notify <url>', 'post stalls to this Slack, Discord, Teams or other webhook');
}

function withLogSelection(reader: Command): Command {
  return reader
    .argument('[paths...]', 'log files, .gz files or folders (default: the log folder)')
    .option(...READ_DATABASE)
    .option(
      '--since <time>',
      'leave out what is older: an ISO time, a duration ago such as 2h, today or yesterday',
    )
    .option('--until <time>', 'leave out what is newer')
    .option('--model <glob>', 'only this model')
    .option('--app <glob>', 'only this app')
    .option('--upstream <glob>', 'only this upstream');
}

function withLogOptions(reader: Command): Command {
  return withLogSelection(reader)
    .option('--config <file>', 'config whose budgets are judged')
    .option('--window <count>', 'judge only this many of the latest samples (default: all)')
    .option('--baseline <file>', 'a saved `report --json` to compare with')
    .option('--against <duration>', 'compare with the same range this long before, such as 7d')
    .option(
      '--by <keys>',
      'group by model, responseModel, app, upstream, replica, api, budget, stage, day, hour, minute, inFlight or header:NAME',
    )
    .option('--json', 'print JSON');
}

function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function exitWith(code: number): void {
  process.exitCode = code;
}

// Each command's code is imported when it runs, so that --help is instant.

withPorts(
  command('serve', 'run the proxy', 'serve --upstream https://api.openai.com/v1')
    .option('--upstream <url>', 'where requests go')
    .option('--config <file>', 'YAML file with upstreams and budgets'),
)
  .option(...WRITE_DATABASE)
  .option('--quiet', 'print no line for each request')
  .option('--standby', 'wait up to a minute for the proxy port, to replace the process that has it')
  .action(async (options) => (await import('./serve.ts')).serve(options));

command('run', 'run a command with a proxy in front of it, then print a summary', 'run -- node app.js')
  .usage('[options] -- <command...>')
  .argument('<command...>', 'its calls to LLM hosts are measured, through HTTPS_PROXY')
  .option(
    '--host <name>',
    "also read this host: a glob, with or without a port; '!name' leaves one alone; repeatable",
    repeated,
  )
  .option('--config <file>', 'YAML file with budgets, and upstreams if any')
  .option('--log-dir <dir>', 'folder of the request log (default: .tailspan)')
  .option(...WRITE_DATABASE)
  .showHelpAfterError('Put -- before the command, as in: tailspan run -- node --watch app.js')
  .action(async (words, options) => (await import('./run.ts')).run(words, options));

withPorts(
  command('demo', 'run the proxy before a simulated provider, with traffic that stalls', 'demo --for 30s'),
)
  .option('--for <duration>', 'stop after this long (default: at Ctrl-C)')
  .option('--quiet', 'print stalls, but no line for each request')
  .action(async (options) => (await import('./demo.ts')).demo(options));

withLogOptions(
  command('report', 'show tails, verdicts and findings from logs', 'report --by model,app --since 24h'),
)
  .option('--method <method>', 'percentiles by rank (the default) or linear')
  .option('--html <file>', 'also write a self-contained page')
  .action(async (paths, options) => (await import('./report.ts')).report(paths, options));

withLogOptions(
  command(
    'check',
    'exit 1 if a budget is over, 3 if there are too few samples',
    'check logs --config tailspan.yaml',
  ),
).action(async (paths, options) => exitWith(await (await import('./check.ts')).check(paths, options)));

withLogSelection(
  command('suggest', 'print budgets that fit a log, as YAML', 'suggest --since 7d > budgets.yaml'),
)
  .option('--config <file>', 'config that names the log folder')
  .action(async (paths, options) => (await import('./suggest.ts')).suggest(paths, options));

withLogSelection(
  command('requests', 'list the requests in logs, oldest first', 'requests --since 12h --stalled'),
)
  .option('--outcome <outcome>', 'only this outcome, such as truncated, or failed for any failure')
  .option('--stalled', 'only those that stalled')
  .option('--header <name=value>', 'only those with this kept header; repeatable', repeated)
  .option('--slowest <count>', 'only this many, the slowest first')
  .option('--config <file>', 'config that names the log folder and the objectives')
  .option('--json', 'print one record a line')
  .option('--csv', 'print CSV')
  .action(async (paths, options) => (await import('./requests.ts')).requests(paths, options));

withLogSelection(
  command('tasks', 'list the agent tasks in logs, oldest first', 'tasks --since 12h --slowest 10'),
)
  .option('--slowest <count>', 'only this many, the slowest first')
  .option('--config <file>', 'config that names the log folder and tasks.idle')
  .option('--json', 'print one task a line')
  .action(async (paths, options) => (await import('./tasks.ts')).tasks(paths, options));

command(
  'show',
  'explain one request, or list the calls of a task or trace',
  'show 01K2V7Q0M5X8ZC3T9RB4WHN6EA',
)
  .argument('<id>', "a request's id, ours or the provider's, or that of a task or trace")
  .argument('[paths...]', 'log files, .gz files or folders (default: the log folder)')
  .option('--config <file>', 'config that names the log folder and the objectives')
  .option(...READ_DATABASE)
  .option('--json', 'print JSON')
  .action(async (id, paths, options) => (await import('./show.ts')).show(id, paths, options));

command(
  'sweep',
  "compare models and find a server's capacity",
  'sweep --url http://127.0.0.1:8000/v1 --model small --model large --dry-run',
)
  .requiredOption('--url <url>', 'base URL of the server')
  .option('--model <names...>', "models to measure (default: the server's, if it has only one)")
  .option('--concurrency <levels>', 'requests at once', '1,5,20')
  .addOption(
    new Option('--rate <levels>', 'requests a second, in place of --concurrency').conflicts('concurrency'),
  )
  .option('--max-in-flight <count>', 'most requests open at a rate (default: 1000)')
  .option('--requests <count>', 'requests in each cell', '75')
  .addOption(
    new Option('--duration <duration>', 'time for each cell, in place of --requests').conflicts('requests'),
  )
  .option('--shapes <shapes>', 'prompt size/output size', 'short/short,long/short,long/long')
  .option('--chains <count>', 'agent tasks for each model; 0 skips them', '30')
  .option('--steps <count>', 'calls in each task', '10')
  .option('--slo <limits>', 'p95 limits, on the total unless named as in firstToken=500ms,8s', '5s,8s')
  .option('--demand <rate>', 'requests a second; says how many replicas they take')
  .option('--timeout <duration>', 'limit for a whole request', '150s')
  .option('--api <api>', 'openai or anthropic', 'openai')
  .option(
    '--key-env <name>',
    'variable that holds the key (default: OPENAI_API_KEY or ANTHROPIC_API_KEY, for their own servers)',
  )
  .option('--prompts <file>', 'your own prompts')
  .option('--dry-run', 'print the plan and send nothing')
  .option('--log-dir <dir>', 'folder of the request log (default: .tailspan/tailspan-sweep)')
  .option('--json', 'print JSON')
  .option('--html <file>', 'also write a self-contained page')
  .action(async (options) => exitWith(await (await import('./sweep.ts')).sweep(options)));

command('validate <file>', 'check a config without serving', 'validate tailspan.yaml').action(async (file) =>
  (await import('./validate.ts')).validate(file),
);

// A reader that leaves early, as `| head` does, is no failure of ours.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') exitWith(EXIT.failure);
  });
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    exitWith(error.exitCode === 0 ? EXIT.ok : EXIT.usage);
  } else if (error instanceof UserError) {
    process.stderr.write(`tailspan: ${withoutDatabaseUrls(error.message)}\n`);
    exitWith(error.exitCode);
  } else {
    throw error;
  }
}
