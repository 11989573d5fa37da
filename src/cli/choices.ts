import { GROUP_KEYS, type GroupKey, HEADER_PREFIX, isHeaderKey } from '../analysis/group-keys.ts';
import { badFlag } from '../core/errors.ts';

export function groupKeysOf(text: string): GroupKey[] {
  const words = text.split(/[,\s]+/).filter((word, index) => word !== '' || index === 0);
  const keys = words.map((word): GroupKey => {
    const lower = word.toLowerCase();
    if (isHeaderKey(lower) && lower !== HEADER_PREFIX) return lower;
    return oneOf('--by', [...GROUP_KEYS, `${HEADER_PREFIX}NAME` as const], word);
  });
  return [...new Set(keys)];
}

/** Case, dashes and underscores do not matter: `response-model` is `responseModel`. */
export function oneOf<Name extends string>(flag: string, names: readonly Name[], text: string): Name {
  const plain = (word: string): string => word.toLowerCase().replace(/[\s_-]/g, '');
  const found = names.find((name) => plain(name) === plain(text));
  if (found) return found;
  throw badFlag(flag, `one of ${names.join(', ')}`, text);
}
