import type { JSX } from 'preact';
import { useState } from 'preact/hooks';

const NOTICE_MS = 2000;

export function CopyButton({ label, text }: { label: string; text: string }): JSX.Element {
  const [notice, setNotice] = useState<string | null>(null);
  const onClick = async (): Promise<void> => {
    setNotice((await copy(text)) ? 'Copied' : 'The browser refused to copy');
    setTimeout(() => setNotice(null), NOTICE_MS);
  };
  return (
    <button type="button" class="copy" aria-live="polite" onClick={onClick}>
      {notice ?? label}
    </button>
  );
}

async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Over plain HTTP, anywhere but on loopback, a page has only the older way.
    const fill = (event: ClipboardEvent): void => {
      event.clipboardData?.setData('text/plain', text);
      event.preventDefault();
    };
    document.addEventListener('copy', fill);
    const copied = document.execCommand('copy');
    document.removeEventListener('copy', fill);
    return copied;
  }
}
