import type { ComponentChildren, JSX } from 'preact';
import { useRef } from 'preact/hooks';
import type { Polled } from './api.ts';
import { Badge } from './badge.tsx';

interface PanelProps {
  id: string;
  title: string;
  /** What follows the title. */
  heading: ComponentChildren;
  polled: Polled<unknown>;
  fromLog?: boolean;
  children: ComponentChildren;
}

/** A section of the page. It greys what is stale, and keeps its height while another question is answered. */
export function Panel({ id, title, heading, polled, fromLog, children }: PanelProps): JSX.Element {
  const { data, failure, complaint } = polled;
  const body = useRef<HTMLDivElement>(null);
  const pending = fromLog ? 'Reading the log…' : 'Loading…';
  return (
    <section aria-labelledby={id} aria-busy={data === null && failure === null}>
      <header>
        <h2 id={id} tabIndex={-1}>
          {title}
        </h2>
        {failure && <Badge tone="warn">not updating</Badge>}
        {heading}
      </header>
      <div
        ref={body}
        class={data === null ? 'pending' : failure ? 'stale' : ''}
        style={{ minHeight: data === null ? (body.current?.offsetHeight ?? 0) : 0 }}
      >
        {data === null ? (
          <p class="empty">{failure ? (complaint?.error ?? 'The proxy has not answered.') : pending}</p>
        ) : (
          children
        )}
      </div>
    </section>
  );
}

interface TabsProps<Value> {
  label: string;
  values: readonly Value[];
  chosen: Value;
  nameOf(value: Value): ComponentChildren;
  onChoose(value: Value): void;
}

export function Tabs<Value extends string>(props: TabsProps<Value>): JSX.Element {
  return (
    <fieldset class="tabs" aria-label={props.label}>
      {props.values.map((value) => (
        <button
          key={value}
          type="button"
          aria-pressed={value === props.chosen}
          onClick={() => props.onChoose(value)}
        >
          {props.nameOf(value)}
        </button>
      ))}
    </fieldset>
  );
}
