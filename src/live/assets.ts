import { readFile } from 'node:fs/promises';
import { Hono } from 'hono';

const ASSETS = [
  ['/', 'index.html', 'text/html; charset=utf-8'],
  ['/page.js', 'page.js', 'text/javascript; charset=utf-8'],
  ['/page.css', 'page.css', 'text/css; charset=utf-8'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml'],
  ['/inter.woff2', 'inter.woff2', 'font/woff2'],
] as const;

/** The live page's files, which the build writes. */
export function assetRoutes(): Hono {
  const routes = new Hono();
  for (const [path, file, contentType] of ASSETS) {
    const location = new URL(`../../dist/web/${file}`, import.meta.url);
    routes.get(path, async (context) =>
      context.body(new Uint8Array(await readFile(location)), 200, { 'content-type': contentType }),
    );
  }
  return routes;
}
