/** The bytes of a `data:` URL, which is how Ignition holds a file. */
export function decodeDataUrl(url: string): Buffer {
  const comma = url.indexOf(',');
  const data = url
    .slice(comma + 1)
    .replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  return Buffer.from(data, url.slice(0, comma).endsWith(';base64') ? 'base64' : 'latin1');
}
