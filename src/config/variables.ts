const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?/g;

export type Expansion = { text: string } | { fault: string; lacking: boolean };

/** Fills in `${NAME}` and `${NAME:-fallback}`. An empty variable is unset, and `$${` is a literal `${`. */
export function expandVariables(written: string, env: NodeJS.ProcessEnv): Expansion {
  const unset = new Set<string>();
  let malformed = false;
  const text = written.replace(REFERENCE, (whole: string, name?: string, fallback?: string) => {
    if (whole.startsWith('$$')) return whole.slice(1);
    const value = name === undefined ? undefined : (variable(env, name) ?? fallback);
    if (name === undefined) malformed = true;
    else if (value === undefined) unset.add(name);
    return value ?? '';
  });
  if (malformed)
    return { fault: `expected a variable written as \${NAME} or \${NAME:-fallback}`, lacking: false };
  if (unset.size === 0) return { text };
  const names = [...unset].join(' and ');
  const subject = unset.size === 1 ? `variable ${names} is` : `variables ${names} are`;
  return { fault: `the environment ${subject} not set`, lacking: true };
}

/** A variable's value without the line end that a secret file leaves on it. Undefined when empty. */
export function variable(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return (Object.hasOwn(env, name) && env[name]?.trim()) || undefined;
}
