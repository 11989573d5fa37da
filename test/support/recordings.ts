import { readdirSync, readFileSync } from 'node:fs';
import { shared } from './needs.ts';

/** The public recordings of real providers, each with its request, reply and model-labelled expectations. */
export function loadRecordings() {
  const folders = readdirSync(shared('recordings'), { withFileTypes: true }).filter((entry) =>
    entry.isDirectory(),
  );
  return folders.map(({ name }) => {
    const read = (file) => readFileSync(shared('recordings', name, file));
    return {
      name,
      ...JSON.parse(read('case.json')),
      request: read('request.json'),
      body: read('response.body'),
    };
  });
}
