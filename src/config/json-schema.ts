import { z } from 'zod';
import { configSchema } from './schema.ts';

/** The config's JSON Schema, for editors. It knows shapes; `validate` also checks values and conflicts. */
export function configJsonSchema(): object {
  const file = configSchema({}).meta({
    title: 'tailspan config',
    patternProperties: { '^x-': { description: 'Ignored: a place for YAML anchors.' } },
  });
  const schema = z.toJSONSchema(file.nullable(), { target: 'draft-7', io: 'input' });
  return JSON.parse(JSON.stringify(schema), (_, node) => foldNull(node));
}

/** Turns "a section or null" into one schema of two types, where an editor can name the wrong key. */
function foldNull(node: z.core.JSONSchema.JSONSchema | null): unknown {
  const [section, empty, ...others] = node?.anyOf ?? [];
  if (!section?.type || empty?.type !== 'null' || others.length > 0) return node;
  return { ...node, anyOf: undefined, ...section, type: [section.type, 'null'] };
}
