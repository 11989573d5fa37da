import type { JSX } from 'preact';
import type { Overview } from '../views.ts';
import { formatName } from './words.ts';

const UNDER_RUN =
  "The command's calls to a model will show here. For a server of your own, name it with --host.";

/** What to do when no call to a model has come yet. */
export function Welcome({ overview }: { overview: Overview }): JSX.Element {
  const { proxyUrl, kept } = overview;
  // Under `run` there is no address to give an app.
  const upstreams = proxyUrl === '' ? [] : overview.upstreams;
  // A proxy that listens on every address is reached by the same name as this page.
  const origin = proxyUrl.replace(/\/\/(0\.0\.0\.0|\[::\])/, `//${location.hostname}`);
  const openai = upstreams.find(({ variable }) => variable === 'OPENAI_BASE_URL');
  const curl = [
    `curl -N ${origin}${openai?.basePath}/chat/completions`,
    '-H "Authorization: Bearer $OPENAI_API_KEY"',
    '-H "Content-Type: application/json"',
    `-d '{"model":"MODEL","stream":true,"messages":[{"role":"user","content":"Hello"}]}'`,
  ].join(' \\\n  ');
  return (
    <section class="welcome" aria-labelledby="welcome-title">
      <h2 id="welcome-title">Waiting for the first request</h2>
      <p>{proxyUrl === '' ? UNDER_RUN : "Set your app's base URL to the proxy."}</p>
      {upstreams.map(({ name, variable, basePath, hint }) => (
        <pre key={name}>
          {`${variable}=${origin}${basePath}`}
          {upstreams.length > 1 && `  # ${formatName(name)}`}
          {hint !== null && `\n# ${hint}`}
        </pre>
      ))}
      {openai && (
        <>
          <p>Or send one now, with a model that your upstream serves:</p>
          <pre>{curl}</pre>
        </>
      )}
      {kept > 0 && <p class="note">The requests below came through, but none is a call to a model.</p>}
    </section>
  );
}
