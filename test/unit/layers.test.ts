import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/needs.ts';

/** The layer rule: a folder of `src/` imports only from itself and from those listed before it. */
const LAYERS = [
  'client',
  'core',
  'config',
  'explain',
  'internals',
  'protocols',
  'measure',
  'proxy',
  'log',
  'database',
  'telemetry',
  'analysis',
  'live',
  'app',
  'sweep',
  'demo',
  'run',
  'cli',
];

const SOURCE = join(ROOT, 'src');
const layerOf = (path) => LAYERS.indexOf(relative(SOURCE, path).split(sep)[0]);

test('every folder of src/ is a layer', () => {
  expect(readdirSync(SOURCE).sort()).toEqual(LAYERS.toSorted());
});

test('no name of a type or class is declared twice', () => {
  const names = readdirSync(SOURCE, { recursive: true })
    .filter((name) => /\.tsx?$/.test(name))
    .flatMap(
      (name) =>
        readFileSync(join(SOURCE, name), 'utf8').match(/(?<=^(?:export )?(?:interface|type|class) )\w+/gm) ??
        [],
    );
  expect(names.length).toBeGreaterThan(100);
  expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
});

const imports = readdirSync(SOURCE, { recursive: true })
  .filter((name) => /\.tsx?$/.test(name))
  .map((name) => join(SOURCE, name))
  .flatMap((file) =>
    [...readFileSync(file, 'utf8').matchAll(/(?:from |import\(?\s*)'(\.[^']+)'/g)].map(([, path]) => ({
      file,
      target: join(dirname(file), path),
    })),
  );

test('imports run one way', () => {
  expect(imports.length).toBeGreaterThan(500);
  expect(imports.filter(({ file, target }) => layerOf(target) > layerOf(file))).toEqual([]);
});

test('no file imports itself by way of others, even for a type', () => {
  const cleared = new Set();
  const circlesFrom = (file, path) => {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(' > ')];
    if (cleared.has(file)) return [];
    cleared.add(file);
    return imports
      .filter((one) => one.file === file)
      .flatMap(({ target }) => circlesFrom(target, [...path, file]));
  };
  expect(imports.flatMap(({ file }) => circlesFrom(file, []))).toEqual([]);
});

test('the relay knows the meter only by its interface', () => {
  const folder = join(SOURCE, 'proxy');
  const imported = readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith('.ts'))
    .flatMap((name) => readFileSync(join(folder, name), 'utf8').match(/(?<=\/measure\/)[^']+/g) ?? []);
  expect([...new Set(imported)].sort()).toEqual(['measurement.ts', 'observation.ts']);
});
