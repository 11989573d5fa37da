import { z } from 'zod';
import { configSchema } from './schema.ts';

/** The config's JSON Schema, for editors. It knows shapes; `validate` also checks values and conflicts. */
export function configJsonSchema(): object {
  const file = configSchema({}).meta({
    patternProperties: { '^x-': { description: 'Ignored: a place for YAML anchors.' } },
  });
  return z.toJSONSchema(file.nullable().meta({ title: 'tailspan config' }), {
    target: 'draft-7',
    io: 'input',
  });
}
