/** A refusal in the terms of RFC 6749, such as `invalid_grant`. Its message is shown to whoever asked. */
export class OAuthError extends Error {
  override readonly name = "OAuthError";
  readonly error: string;
  readonly httpCode: number;

  constructor(error: string, description: string, httpCode: number = 400) {
    super(description);
    this.error = error;
    this.httpCode = httpCode;
  }

  get fields(): Record<string, string> {
    return { error: this.error, error_description: this.message };
  }
}
