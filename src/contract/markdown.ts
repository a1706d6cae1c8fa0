/** Names from hosts and users go in a code span, where Markdown, HTML and links are inert. */
export function literal(text: string): string {
  return `\`${text.replace(/[`\p{Cc}\p{Cf}]/gu, ' ').slice(0, 400)}\``;
}
