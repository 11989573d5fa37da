/** Which database a URL means, without its user, password or query. */
export function databaseName(url: string): string {
  return url.replace(/^[^/]*\/\/(?:.*@)?|\?[^@]*$/g, '');
}

/** For a message that repeats an argument, which may be a URL that was put in the wrong place. */
export function withoutDatabaseUrls(text: string): string {
  return text.replace(/(postgres(?:ql)?:\/+)[^\s/]\S*[^\s'".:]/gi, '$1…');
}
