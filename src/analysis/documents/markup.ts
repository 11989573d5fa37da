// What a page and its charts share.
import { printable } from '../../core/text.ts';

/** Makes any text safe between tags and in a quoted attribute. */
export function escapeHtml(text: string): string {
  return printable(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Small print. */
export function htmlNote(text: string): string {
  return `<p class="note">${escapeHtml(text)}</p>`;
}

/** How many colours `.s0`, `.s1`… the style defines for a chart's series. */
export const SERIES_COLOURS = 8;

export const STYLE = `
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --soft: #59636e; --rule: #dde2e8;
  --s0: #0969da; --s1: #d1570a; --s2: #1a7f37; --s3: #a03bc4; --s4: #cf222e; --s5: #0b8793; --s6: #8a6d00; --s7: #6e7781; }
@media (prefers-color-scheme: dark) {
  :root { --page: #11151c; --ink: #e6edf3; --soft: #9aa5b1; --rule: #2c343f;
    --s0: #58a6ff; --s1: #ffa657; --s2: #56d364; --s3: #d2a8ff; --s4: #ff7b72; --s5: #39c5cf; --s6: #e3d341; --s7: #9aa5b1; }
}
${Array.from({ length: SERIES_COLOURS }, (_, index) => `.s${index} { color: var(--s${index}); }`).join(' ')}
body { background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif;
  max-width: 1120px; margin: 0 auto; padding: 24px 20px 64px; overflow-wrap: anywhere; }
h1 { font-size: 26px; margin: 0 0 4px; }
h2 { font-size: 18px; margin: 32px 0 8px; }
ul { padding-left: 20px; }
li { margin: 6px 0; }
pre { white-space: pre-wrap; margin: 4px 0; }
.note { color: var(--soft); font-size: 13px; margin: 6px 0; }
.bad { color: var(--s4); font-weight: 600; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 10px; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--rule); }
th { color: var(--soft); font-weight: 600; }
.text { text-align: left; white-space: normal; min-width: 8em; }
:is(th, td):not(.text) + .text { padding-left: 28px; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)); gap: 28px; }
figure { margin: 0; max-width: 560px; min-width: 0; }
figcaption { font-weight: 600; }
svg { display: block; width: 100%; height: auto; }
svg text { fill: var(--soft); font-size: 12px; stroke: var(--page); stroke-width: 3px; paint-order: stroke; }
svg .band { fill: var(--s4); fill-opacity: 0.16; }
svg .grid { stroke: var(--rule); }
svg .guide { stroke: var(--soft); stroke-dasharray: 4 4; stroke-opacity: 0.7; }
svg polyline { fill: none; stroke: currentColor; stroke-width: 1.6; stroke-linejoin: round; }
svg circle { fill: currentColor; stroke: var(--page); stroke-width: 0.6; }
.legend { display: flex; flex-wrap: wrap; gap: 0 16px; font-size: 13px; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 50%; background: currentColor; }
@media (max-width: 480px) { body { padding: 16px 12px 48px; } }
@media (max-width: 900px) {
  table, tbody { display: block; }
  thead, td:empty { display: none; }
  tr { display: flex; flex-wrap: wrap; gap: 4px 12px; padding: 8px 0; border-bottom: 1px solid var(--rule); }
  td, td.text, :is(th, td):not(.text) + .text { padding: 0; border: 0; text-align: left; min-width: 78px; }
  td::before { content: attr(data-title); display: block; color: var(--soft); font-size: 12px; font-weight: 400; }
  td:first-child { width: 100%; font-weight: 600; }
  td:first-child::before { display: inline; margin-right: 8px; }
}
`;
