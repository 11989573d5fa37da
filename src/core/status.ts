/** Whether a status says that the server is in trouble, rather than that the request is wrong. */
export function isServerTrouble(status: number): boolean {
  return status >= 500 || status === 408 || status === 429;
}
