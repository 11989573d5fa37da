// Compiles src/ into dist/. Prints only to stderr, so that `npm pack` and `demo` keep stdout.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', '.', '--noCheck'], {
  stdio: ['ignore', 2, 2],
});
chmodSync('dist/cli/main.js', 0o755);
cpSync('src/run/python', 'dist/run/python', { recursive: true });

// The live page, with the licence of everything that is bundled into it.
const licences = (...packages) =>
  packages.map((name) => `/*! ${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`)}*/`).join('\n');

await build({
  entryPoints: ['page.tsx', 'page.css', 'index.html', 'icon.svg'].map((name) => `src/live/web/${name}`),
  outdir: 'dist/web',
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox124', 'safari17.5'],
  loader: { '.html': 'copy', '.svg': 'copy', '.woff2': 'file' },
  assetNames: 'inter',
  banner: { js: licences('uplot', 'preact'), css: licences('uplot', '@fontsource-variable/inter') },
});
