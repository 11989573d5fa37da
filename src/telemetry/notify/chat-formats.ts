// A message as each chat service takes it. Names come from requests, and none may become a mention, a link or markup.
import type { NotifyFormat } from '../../core/settings.ts';
import { printable } from '../../core/text.ts';

/** A sum of long names must fit in Slack's 3,000 characters, and in Discord's 4,096. */
const MAX_CODE_LENGTH = 160;
const LINK_TEXT = 'Open the request';

/** Sets off a name that came from a request, so that it cannot pass for our words or for markup. */
export type Quote = (name: string) => string;

export const inQuotes: Quote = (name) => `"${printable(name)}"`;

/** Slack and Discord read no markup inside code, and have no way to escape the backtick that would end it. */
const asCode: Quote = (name) => {
  const letters = [...printable(name).replaceAll('`', "'")];
  let length = 0;
  const kept = letters.filter((letter) => {
    length += escapeSlack(letter).length;
    return length <= MAX_CODE_LENGTH;
  });
  return `\`${kept.join('')}${kept.length < letters.length ? '…' : ''}\``;
};

type ChatFormat = (textWith: (quote: Quote) => string, url: string) => object;

export const CHAT_FORMATS: Record<Exclude<NotifyFormat, 'json'>, ChatFormat> = {
  slack(textWith, url) {
    const text = `${escapeSlack(textWith(asCode))} <${escapeSlack(url).replaceAll('|', '%7C')}|${LINK_TEXT}>`;
    // Slack shows the block, and only in a verbatim one does it make no link of a name that looks like an address.
    const blocks = [{ type: 'section', text: { type: 'mrkdwn', text, verbatim: true } }];
    return { text, blocks, unfurl_links: false, unfurl_media: false };
  },
  discord(textWith, url) {
    // An embed, since `content` holds only 2,000 characters.
    const description = `${textWith(asCode)} [${LINK_TEXT}](${url.replaceAll(')', '%29')})`;
    return { embeds: [{ description }], allowed_mentions: { parse: [] } };
  },
  teams(textWith, url) {
    // A text run has no Markdown, but would still fill in `{{DATE(…)}}`.
    const text = textWith(inQuotes).replace(/\{(?=\{)/g, '{\u200b');
    const content = {
      type: 'AdaptiveCard',
      version: '1.2',
      body: [{ type: 'RichTextBlock', inlines: [{ type: 'TextRun', text }] }],
      actions: [{ type: 'Action.OpenUrl', title: LINK_TEXT, url }],
    };
    return {
      type: 'message',
      attachments: [{ contentType: 'application/vnd.microsoft.card.adaptive', content }],
    };
  },
};

/** These three characters are all that can make a mention or a link. */
function escapeSlack(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}
