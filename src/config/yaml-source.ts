import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Pair,
  parseAllDocuments,
  visit,
  type YAMLError,
} from 'yaml';
import { UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';
import type { Path, Problem } from './problem.ts';
import { readText } from './read-text.ts';

/** A parsed file. Every scalar in `tree` is null or the text as typed, so a model named 4.10 keeps its zero. */
export interface YamlSource {
  tree: unknown;
  repeatedKeys: Problem[];
  /** The line of a key, or of the closest thing above it that is written. */
  lineOf(path: Path): number;
}

/** Stand-ins for a variable's braces, which would otherwise break `{ dir: ${DIR} }`. Both are noncharacters. */
const [OPEN, CLOSE] = ['\ufdd0', '\ufdd1'];

/** Far more than a config needs, and far too few for aliases of aliases to fill the memory. */
const MAX_ALIASES = 10_000;

const QUOTE_HINT = 'put a value that starts with *, [, {, !, @ or %, or holds ": ", in quotes';

/** Throws on broken syntax, and only for the first fault: those after it are mostly its echoes. */
export function readYaml(file: string): YamlSource {
  const text = readText(file).replace(/\$\{([^{}\n]*)\}/g, `$$${OPEN}$1${CLOSE}`);
  const lineCounter = new LineCounter();
  const lineAt = (offset = 0): number => Math.max(1, lineCounter.linePos(offset).line);
  const refusal = (offset: number | undefined, cause: string): UserError =>
    new UserError(`${printable(file)}:${lineAt(offset)}: ${cause}.`);

  const documents = parseAllDocuments(text, {
    schema: 'failsafe',
    customTags: ['null'],
    resolveKnownTags: false,
    merge: true,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'error',
    lineCounter,
  });
  const [fault] = documents.flatMap(({ errors, warnings }) => [
    ...errors,
    ...warnings.filter((warning) => isLocalTag(warning, text)),
  ]);
  const fence = text.search(/^```/m);
  if (fence >= 0) throw refusal(fence, 'not valid YAML: remove the Markdown code fence');
  if (fault) throw refusal(fault.pos[0], `not valid YAML: ${explain(fault)}`);
  const [document, second] = documents.filter(
    ({ contents }) => !(isScalar(contents) && contents.value === null),
  );
  if (second) throw refusal(second.range[0], 'expected one YAML document, but a second one starts here');
  if (!document) return { tree: null, repeatedKeys: [], lineOf: () => 1 };

  const repeatedKeys: Problem[] = [];
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<string>();
      for (const pair of items) {
        const key = keyOf(pair);
        const text = 'this key is written twice; expected it once';
        if (seen.has(key)) repeatedKeys.push({ path: [key], text, line: lineAt(startOf(pair.key)) });
        if (key !== '<<') seen.add(key);
      }
    },
    Scalar(_, node) {
      if (typeof node.value === 'string')
        node.value = node.value.replaceAll(OPEN, '{').replaceAll(CLOSE, '}');
    },
    Alias(_, node) {
      if (!node.resolve(document))
        throw refusal(node.range?.[0], `this alias has no anchor above it; ${QUOTE_HINT}`);
    },
  });
  let tree: unknown;
  try {
    tree = document.toJS({ maxAliasCount: MAX_ALIASES });
  } catch {
    throw refusal(
      0,
      `expected each << to merge a mapping other than its own, and at most ${MAX_ALIASES} uses of aliases`,
    );
  }
  return { tree, repeatedKeys, lineOf: (path) => lineAt(offsetOf(document, path)) };
}

/** `model: !gpt*` is a tag to YAML, and would silently become an empty value. `!!int 8` does no harm. */
function isLocalTag(warning: YAMLError, text: string): boolean {
  return warning.code === 'TAG_RESOLVE_FAILED' && !text.startsWith('!!', warning.pos[0]);
}

/** The parser's words, cut off where they could start to quote the file. */
function explain({ code, message }: YAMLError): string {
  if (code === 'TAB_AS_INDENT') return 'expected spaces for indentation, but got a tab';
  const cause = printable(message.replace(/(?<=\w): .*| \\.*/s, '')).replace(/^./, (first) =>
    first.toLowerCase(),
  );
  return `${cause} (check the indentation, and ${QUOTE_HINT})`;
}

function offsetOf(document: Document, path: Path): number | undefined {
  let node: unknown = document.contents;
  let offset = startOf(node);
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = typeof step === 'string' ? findPair(document, node, step) : undefined;
    node = isSeq(node) && typeof step === 'number' ? node.items[step] : pair?.value;
    offset = startOf(pair ? pair.key : node) ?? offset;
  }
  return offset;
}

/** Looks through aliases and merge keys, to the place where the key is really written. */
function findPair(document: Document, node: unknown, key: string): Pair | undefined {
  const firstIn = (nodes: unknown[]): Pair | undefined =>
    nodes.map((each) => findPair(document, each, key)).find(Boolean);
  if (isAlias(node)) return findPair(document, node.resolve(document), key);
  if (!isMap(node)) return undefined;
  const merged = node.items
    .filter((pair) => keyOf(pair) === '<<')
    .flatMap(({ value }) => (isSeq(value) ? value.items : [value]));
  return node.items.findLast((pair) => keyOf(pair) === key) ?? firstIn(merged);
}

function keyOf({ key }: Pair): string {
  return isScalar(key) ? (key.source ?? '') : String(key);
}

function startOf(node: unknown): number | undefined {
  return isNode(node) ? node.range?.[0] : undefined;
}
