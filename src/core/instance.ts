import { randomUUID } from 'node:crypto';

/** Names this process in its records, spans and metrics. */
export const INSTANCE_ID: string = randomUUID();
