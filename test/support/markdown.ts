import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './needs.ts';

const markdownIn = (folder) =>
  readdirSync(join(ROOT, folder))
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));

/** Every page of the manual, as a path from the root of the project. */
export const PAGES = [...markdownIn('.'), ...markdownIn('docs'), ...markdownIn('bench')];

const FENCE = /^( *)```(\w*)\n(.*?)^\1```$/gms;

export const readPage = (page) => readFileSync(join(ROOT, page), 'utf8');

/** A page's fenced code blocks, in order. */
export function codeBlocks(page) {
  const markdown = readPage(page);
  return [...markdown.matchAll(FENCE)].map(({ 2: language, 3: text, index }) => ({
    language,
    text,
    place: `${page}:${markdown.slice(0, index).split('\n').length}`,
  }));
}

const prose = (page) => readPage(page).replace(FENCE, '');

/** The targets of a page's links and pictures. */
export const linksOf = (page) =>
  [
    ...prose(page)
      .replace(/`[^`\n]*`/g, '')
      .matchAll(/\]\(([^)\s]+)\)/g),
  ].map(([, target]) => target);

/** The anchors of a page's headings, by GitHub's rule. */
export function anchorsOf(page) {
  const anchors = [];
  for (const [, heading] of prose(page).matchAll(/^#+ (.*)$/gm)) {
    const slug = heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let repeat = 1; anchors.includes(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.push(anchor);
  }
  return anchors;
}
