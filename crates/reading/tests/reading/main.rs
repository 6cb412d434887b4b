mod answers;
mod claims;
mod malformed;
mod reports;
mod rewards;
mod rubrics;
