#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { EXIT, UserError } from '../core/errors.ts';

const manifest: { version: string; description: string } = JSON.parse(
  readFileSync(new URL('../../package.json', import.meta.url), 'utf8'),
);

const program = new Command('tailspan')
  .description(manifest.description)
  .version(manifest.version)
  .exitOverride()
  .showHelpAfterError('Add --help to see the usage.');

// Each command's code is imported when it runs, so that --help is instant.

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  } else if (error instanceof UserError) {
    process.stderr.write(`tailspan: ${error.message}\n`);
    process.exitCode = error.exitCode;
  } else {
    throw error;
  }
}
